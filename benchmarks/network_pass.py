"""One pass of DINOv2-small: ours beside PyTorch's, on the same threads.

Needs the extra ``network``. The ratio of the times should be at most 1.
"""

import argparse
from functools import partial

import numpy as np
import torch
from _measuring import cpu_timed, in_turns, timed
from transformers import AutoModel

from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.extractors._backbone import DEFAULT_MODEL, DEFAULT_REVISION, load_network


def torch_pass(model, colours):
    with torch.inference_mode():
        return model(torch.from_numpy(colours).permute(2, 0, 1)[None]).last_hidden_state[0, 1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[16, 30, 52], help="in patches")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    network = load_network(DEFAULT_MODEL)
    model = AutoModel.from_pretrained(DEFAULT_MODEL, revision=DEFAULT_REVISION).eval()
    mean, deviation = np.float32(network.normalization(None))
    print("threads  patches  ours, s  PyTorch, s  ratio  largest difference")
    for n_threads in arguments.threads:
        torch.set_num_threads(n_threads)
        for side in arguments.sides:
            shape = (side * network.patch,) * 2
            image = make_shapes(1, shape=shape, noise=0.03, random_state=0)[0][0]
            colours = (image / np.float32(255) - mean) / deviation
            passes = partial(network, colours, None, n_threads), partial(torch_pass, model, colours)
            timer = cpu_timed if n_threads == 1 else timed
            (features, tokens), (ours, theirs) = in_turns(passes, arguments.rounds, timer)
            difference = np.abs(features.reshape(tokens.shape) - tokens.numpy()).max()
            print(
                f"{n_threads:7} {side**2:8} {ours:8.2f} {theirs:11.2f} {ours / theirs:6.2f} "
                f"{difference:19.0e}"
            )


if __name__ == "__main__":
    main()
