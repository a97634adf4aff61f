"""What a user would write instead of `default`: transformers in float32, and a logistic regression.

    python -m jobs.peers.transformers_script TABLE RESULT

TABLE has one label a photo, and both splits. The mean accuracy of the classes is written to RESULT.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

BATCH = 32


def embedder(name: str) -> Callable[[Sequence[Path]], np.ndarray]:
    """Load a model, and return a function from photos to its summaries of them. It uses every core."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    processor, model = (
        AutoImageProcessor.from_pretrained(name, backend="pil"),
        AutoModel.from_pretrained(name),
    )

    @torch.inference_mode()
    def of_batch(photos: Sequence[Path]) -> np.ndarray:
        inputs = processor(images=[Image.open(photo).convert("RGB") for photo in photos], return_tensors="pt")
        return np.asarray(getattr(model, "vision_model", model)(**inputs).pooler_output)

    return lambda photos: np.vstack(
        [of_batch(photos[at : at + BATCH]) for at in range(0, len(photos), BATCH)]
    )


if __name__ == "__main__":
    rows = pd.read_csv(table := Path(sys.argv[1]))
    vectors, train = (
        embedder("facebook/dinov2-small")([table.parent / p for p in rows.path]),
        rows.split == "train",
    )
    predicted = (
        LogisticRegression(max_iter=1000).fit(vectors[train], rows.labels[train]).predict(vectors[~train])
    )
    Path(sys.argv[2]).write_text(str(balanced_accuracy_score(rows.labels[~train], predicted)))
