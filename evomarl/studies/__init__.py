"""Many runs that answer one question: which algorithm is better, or which settings are."""
