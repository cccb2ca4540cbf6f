"""Reading a request as the model must: from its text alone, with the latest word counting."""

import re

BLOCK = re.compile("(?s)<notification_context>.*?</notification_context>")


def blocks(messages):
    contents = [message["content"] for message in messages]
    texts = [c if isinstance(c, str) else c[-1].get("content", "") for c in contents]
    return BLOCK.findall("".join(texts))


def wrong_now(prompt, seen):
    """What is wrong, by the newest block, or by the prompt if there is none."""
    return re.findall(r"(?m)^- (?:critical|warning): (.*)", [prompt, *seen][-1])


FIRST_RECORDED = 16_587  # characters in the English week's blocks, with the sentences of 0.2


def size_of_blocks(transcript):
    """With the lines that give the time."""
    return sum(map(len, BLOCK.findall(transcript) + re.findall("<now>.*?</now>", transcript)))
