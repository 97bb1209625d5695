"""What to say to someone who uses another library's name for an option."""

from gradfit.messages import option

# Each foreign name, with the options that may be meant and what each of them is.
_MEANT = {
    ("alpha",): {
        "learning_rate": "the size of a step",
        "l1": "a lasso penalty",
        "l2": "a ridge penalty",
        "confidence": "the level of intervals",
    },
    ("lr", "eta", "eta0", "step_size", "rate"): {"learning_rate": "the size of a step"},
    ("max_iter", "maxiter", "n_iter", "iterations", "iters", "num_iters"): {
        "tolerance": "where the automatic descent stops",
        "steps": "the length of a run with a learning rate",
    },
    ("lambda", "lambda_", "lam", "penalty", "l1_ratio"): {"l1": "a lasso penalty", "l2": "a ridge penalty"},
    ("tol",): {"tolerance": "the error bound to reach"},
    ("fit_intercept",): {"intercept": "whether there is one"},
    ("sample_weight",): {"weights": "the rows' weights"},
    ("random_state",): {"seed": "what is drawn at random"},
    ("n_jobs",): {"threads": "the number of threads"},
    ("positive",): {"nonnegative": "slopes of zero or more"},
    ("cov_type", "vcov", "vce", "robust", "se_type"): {"std_errors": "the kind of standard errors"},
    ("groups",): {"cluster": "cluster-robust errors"},
    ("maxlags",): {"lags": "Newey-West errors"},
    ("subset", "query", "filter"): {"where": "the rows to use"},
    ("reference", "ref", "contrasts"): {"baseline": "the level that the others are measured against"},
    ("q", "tau"): {"quantile": "the quantile to fit"},
    ("cv",): {"folds": "cross-validation"},
}


def habit_hint(name: str, allowed: tuple[str, ...]) -> str:
    """A sentence, or nothing."""
    meant = next((meant for names, meant in _MEANT.items() if name in names), {})
    choices = [f"{option(own)} for {meaning}" for own, meaning in meant.items() if own in allowed]
    return f" Use {', or '.join(choices)}." if choices else ""
