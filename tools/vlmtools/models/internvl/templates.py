"""InternVL's chat templates, for a single question."""

from dataclasses import dataclass

SYSTEM_BEFORE_2_5 = (
    "你是由上海人工智能实验室联合商汤科技开发的书生多模态大模型，英文名叫InternVL, 是一个有用无害的人工智能助手。"
)
SYSTEM_SINCE_2_5 = (
    "你是书生·万象，英文名是InternVL，是由上海人工智能实验室、清华大学及多家合作单位联合开发的多模态大语言模型。"
)


@dataclass(frozen=True)
class Template:
    layout: str
    system: str
    # A reply ends on this token, whichever one the config or the tokenizer calls EOS.
    stop: str

    def render(self, prompt: str) -> str:
        return self.layout.format(system=self.system, prompt=prompt)


CHATML_WITHOUT_NEWLINES = Template(
    "<|im_start|>system\n{system}<|im_end|><|im_start|>user\n{prompt}<|im_end|><|im_start|>assistant\n",
    SYSTEM_BEFORE_2_5,
    "<|im_end|>",
)
TEMPLATES = {
    "internvl2_5": Template(
        "<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n",
        SYSTEM_SINCE_2_5,
        "<|im_end|>",
    ),
    "internlm2-chat": CHATML_WITHOUT_NEWLINES,
    "Hermes-2": CHATML_WITHOUT_NEWLINES,
    "phi3-chat": Template(
        "<|system|>\n{system}<|end|><|user|>\n{prompt}<|end|><|assistant|>\n", SYSTEM_BEFORE_2_5, "<|end|>"
    ),
    "internvl_zh": Template("{system} <human>: {prompt} <bot>:", "", "</s>"),
}
