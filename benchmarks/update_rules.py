"""SmolLM2 over two rounds with each update rule of the `huggingface` trainer.

    python -m benchmarks.update_rules [RULE ...]

Log-probabilities are taken by transformers and peft alone, from the stored checkpoints.
"""

import sys
import tempfile
import time

from tests.needs import tool
from tests.training.huggingface.rounds import UPDATES, check_two_rounds, trained

TRAIN = {"learning_rate": 4e-3, "lora": {"rank": 4, "modules": ["v_proj"]}}
AGENT = {"max_tokens": 7, "temperature": 0.8}


def main(rules: list[str]) -> None:
    model = tool("smollm")
    print("rule, rewarded replies before and after, gap to round 1's and the untrained, CPU s")
    for rule in rules or UPDATES:
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            run = trained(folder, model, UPDATES[rule] | TRAIN, agent=AGENT, episodes=8)
            seconds = time.process_time() - start
            before, after, learnt, untrained = check_two_rounds(run, model)
        print(
            f"{rule:<11}{before:7.2f}{after:7.2f}{learnt:10.1e}{untrained:7.2f}{seconds:6.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
