from hypothesis import strategies as st

AWKWARD = st.sampled_from(["", "\0", "\ud800", "error", "x" * 600, -1, 0, 1, 2**36, 2**63, 10**30])
JSON = st.recursive(
    AWKWARD | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=10),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=5,
)
