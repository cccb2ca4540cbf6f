"""How providers say that a key is dead or an account is empty. Few use 401 or 402 for both."""

from envhealth.core.tracked import Refusal

BY_STATUS: dict[int, Refusal] = {401: "key", 402: "credit"}
# Each of these statuses also has ordinary meanings, so the provider's code or message must match.
# "You exceeded your current quota" is left out, because Gemini says that of a rate limit too.
BY_WORDS: tuple[tuple[int, str, Refusal], ...] = (
    # OpenAI
    (429, "insufficient_quota", "credit"),
    # Anthropic
    (400, "credit balance is too low", "credit"),
    # Gemini
    (400, "api_key_invalid", "key"),
    (400, "api key not valid", "key"),
    (400, "api key expired", "key"),
    (429, "prepayment credits are depleted", "credit"),
    # Bedrock. Some of its clients pass on only the message, and not the code.
    (403, "unrecognizedclientexception", "key"),
    (403, "expiredtokenexception", "key"),
    (403, "security token included in the request is invalid", "key"),
    (403, "security token included in the request is expired", "key"),
    (403, "check your aws secret access key", "key"),
    (403, "make sure your api key is valid", "key"),
    (403, "bearer token has expired", "key"),
)


def find(http_status: int, answer: str = "") -> Refusal:
    """`http_status` is 0 if it is not known, as for an error in the middle of a stream."""
    answer = answer.lower()
    for status, words, refusal in BY_WORDS:
        if http_status in (status, 0) and words in answer:
            return refusal
    return BY_STATUS.get(http_status, "")
