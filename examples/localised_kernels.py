"""Draw the equivalent kernel of Gaussian, polynomial and sigmoid bases.

Only the Gaussian features are local, yet all three models predict by weighting nearby targets.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import eqk
import eqk.plot
from eqk.basis import Gaussian, Polynomial, Sigmoid

BASES = {
    "Gaussian": Gaussian(centers=11),
    "Polynomial": Polynomial(degree=10),
    "Sigmoid": Sigmoid(centers=11, width=0.1),
}


def main() -> None:
    """Save the picture, and print where each kernel peaks and what it sums to."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("build/localised_kernels.png"))
    picture = parser.parse_args().picture

    x = np.linspace(-1, 1, 200)
    queries = np.array([-0.6, 0.0, 0.6])
    figure, axes = plt.subplots(2, 3, figsize=(12, 6.5), layout="constrained")
    for (name, basis), (above, below) in zip(BASES.items(), axes.T, strict=True):
        # With α and β given, the kernel does not depend on the targets.
        post = eqk.fit(x, np.zeros_like(x), basis=basis, alpha=1e-6, beta=1.0)
        eqk.plot.kernel(post, queries, x, ax=above).set(title=name, xlabel="x′")
        above.get_legend().set_title("x", prop={"size": "small"})
        eqk.plot.kernel(post, x, kind="heatmap", ax=below).set(xlabel="x′", ylabel="x")

        smoother = post.smoother(queries, x)
        peaks = x[smoother.top_k(1, by="max").index[:, 0]]
        print(f"{name:10}  peaks at {peaks.round(2)}  sums {smoother.row_sums().round(9)}")

    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=90)
    print(f"Saved {picture}")


if __name__ == "__main__":
    main()
