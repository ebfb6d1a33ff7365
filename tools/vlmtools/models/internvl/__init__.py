"""InternVL's original format (`InternVLChatModel`), run on transformers' own classes."""
