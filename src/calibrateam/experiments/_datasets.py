"""The public data sets behind the experiments, as review logs. They download on first use.

Every loader takes `source` (a base address or a local folder; by default CALIBRATEAM_DATA).
Show the data set's entry of `CREDITS` wherever a result is shown.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from .._base.files import PathLike
from ._downloads import PinnedFile, fetch


@dataclass(frozen=True)
class Credit:
    """Who made a data set, and on what terms it may be used. Prints as one line."""

    title: str
    authors: str
    licence: str

    def __str__(self) -> str:
        return f"{self.title}: {self.authors}. Licence: {self.licence}."


CREDITS = {
    "imagenet16h": Credit(
        "ImageNet-16H",
        "Steyvers, Tejeda, Kerrigan and Smyth (2022), in a third party's extract of their release",
        "not stated",
    ),
    "cifar10h": Credit(
        "CIFAR-10H",
        "Peterson et al. (2019), with model scores from Kerrigan et al. (2021)",
        "CC BY-NC-SA 4.0",
    ),
    "ham10000": Credit(
        "HAM10000", "Tschandl et al. (2018), with model scores from Barata et al. (2023)", "CC BY-NC 4.0"
    ),
}

_IMAGENET = "nooranisima/Human-AI-Collaborative-UQ/8114addb7d15619a979527ea85a1f36f209b2ed3"
_CIFAR = "GavinKerrigan/conf_matrix_and_calibration/3b9cf13df58861a87549fe5d36017c1387aceb08"
_HAM = "SivaAdithya/Machine-Learning/cf30693f1520f775f1b7ca5f9e06abdf6ac60e36"
_HAM_MODEL = "catarina-barata/Skin_RL/e01f7c1ca77e9690f964334f2f8d363e0e003d64"

IMAGENET_TRUTH = PinnedFile(
    f"{_IMAGENET}/data/imagenet16H.csv",
    25_683,
    "07a162f8242f916dff06cec5af0a6c7bd2aac21b2415a39a2d45b3dc10d8fcfa",
)
IMAGENET_SCORES = {
    80: PinnedFile(
        f"{_IMAGENET}/data/models/noise80/vgg19.csv",
        426_315,
        "ac9cd889048f48878627b4ab4fc942f87f9f3b9406de3e6c94ede9a06b436222",
    ),
    95: PinnedFile(
        f"{_IMAGENET}/data/models/noise95/vgg19.csv",
        422_692,
        "853161d99dda4ffcdf4ba34b2eb896509c64ce55f6e9ebc0e8ae32277a223105",
    ),
    110: PinnedFile(
        f"{_IMAGENET}/data/models/noise110/vgg19.csv",
        417_059,
        "2b77de6641d21ced3243d73c2fd51a9cc0ff3abaa8ea7d594914f08c3f445a36",
    ),
    125: PinnedFile(
        f"{_IMAGENET}/data/models/noise125/vgg19.csv",
        407_222,
        "e45eb467a949e367cb5407f0eeec3bc8a7f654c053baf9c6f5382073be303168",
    ),
}
IMAGENET_VOTES = {
    80: PinnedFile(
        f"{_IMAGENET}/data/users/noise80/predictions.csv",
        179_300,
        "fb22e1312563b96e7ff14561805014e6e57f2e8d542b11cb5de5dfe6d64fdec8",
    ),
    95: PinnedFile(
        f"{_IMAGENET}/data/users/noise95/predictions.csv",
        179_415,
        "46b0af0577f6e89f2a9e58ea3f06c9a162973bc66ee25cb4e13322cdd6be482d",
    ),
    110: PinnedFile(
        f"{_IMAGENET}/data/users/noise110/predictions.csv",
        179_468,
        "9283ee9fc490a6b67fbe3e53fb0a664e499db17403f82935e8b18247e44e453e",
    ),
    125: PinnedFile(
        f"{_IMAGENET}/data/users/noise125/predictions.csv",
        178_431,
        "0e99d58ea9c7e882e51b26a1343969f2dd7dd19b70debba24d04605183a89851",
    ),
}
CIFAR_TABLES = {
    "resnet110": PinnedFile(
        f"{_CIFAR}/cifar10h/resnet-110.csv",
        2_613_317,
        "bc832dc1ddf30b132d63b1ee778c715dad5a2561967bf35317e85f7f8946053b",
    ),
    "weak": PinnedFile(
        f"{_CIFAR}/cifar10h/human_model_truth_cifar10h.csv",
        1_259_405,
        "2c4f366f68ab2a6ace9ded4b4883dcf2371291fcdcd890dc0fe07e9fa13a38c6",
    ),
}
HAM_METADATA = PinnedFile(
    f"{_HAM}/HAM10000_metadata.csv",
    563_277,
    "06aee5e603d313ba69de38263053c792a1dff030eb9c44a96ceb477ceefb99a5",
)
HAM_PIXELS = PinnedFile(
    f"{_HAM}/hmnist_8_8_L.csv", 2_548_537, "8103d841a250c6ca22295a4b002e5c3e063d339761a130ddd96fba879fe8e7f6"
)
HAM_SCORES = PinnedFile(
    f"{_HAM_MODEL}/data/vectorDB.csv",
    1_297_344,
    "fd14d5f01caf4d0f81dc369d3b15f9b7d54f1151c5353b12d76cd22cb939d4cd",
)

_CIFAR_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_HAM_CLASSES = ("akiec", "bcc", "bkl", "df", "mel", "nv", "vasc")


def load_imagenet16h(noise: int = 80, *, source: PathLike | None = None) -> pl.DataFrame:
    """ImageNet-16H at noise 80, 95, 110 or 125: one row a vote on 1,200 images, with VGG-19's scores.

    Columns: `item`, `reviewer`, `human`, `truth` and 16 `p_<class>` in alphabetical order. A few people
    voted twice on one image; both votes are kept.
    """
    paths = fetch([IMAGENET_TRUTH, IMAGENET_SCORES[noise], IMAGENET_VOTES[noise]], source=source)
    truth, scores, votes = (pl.read_csv(path.read_bytes()) for path in paths)
    # The published columns are in no order and end in one that is no class, so pick them by name.
    classes = truth["category"].unique().sort()
    images = truth.join(scores, on="image_name", validate="1:1")
    return votes.join(images, on="image_name", validate="m:1", maintain_order="left").select(
        pl.col("image_name").alias("item"),
        pl.format("r{}", "participant_id").alias("reviewer"),
        pl.col("participant_classification").alias("human"),
        pl.col("category").alias("truth"),
        *(pl.col(name).alias(f"p_{name}") for name in classes),
    )


def load_cifar10h(model: Literal["resnet110", "weak"] = "resnet110", *, source: PathLike | None = None) -> pl.DataFrame:
    """CIFAR-10H: one row for each of 10,000 images, with about 50 votes and one model's scores.

    Columns: `item`, `truth`, 10 `p_<class>` (scaled to sum to 1) and 10 `votes_<class>`. "weak" is the
    other, less accurate model that was published with ResNet-110.
    """
    (path,) = fetch([CIFAR_TABLES[model]], source=source)
    table = np.loadtxt(path, delimiter=",")
    # One file starts with the truth counted from 0; the other ends with it, counted from 1.
    truth, rest = (table[:, 0], table[:, 1:]) if model == "resnet110" else (table[:, -1] - 1, table[:, :-1])
    counts, scores = np.hsplit(rest, 2)
    probs = scores / scores.sum(axis=1, keepdims=True)
    return pl.DataFrame(
        {
            "item": [f"c{row:05}" for row in range(len(table))],
            "truth": [_CIFAR_CLASSES[int(index)] for index in truth],
            **{f"p_{name}": probs[:, index] for index, name in enumerate(_CIFAR_CLASSES)},
            **{f"votes_{name}": counts[:, index].astype(np.int64) for index, name in enumerate(_CIFAR_CLASSES)},
        }
    )


def load_ham10000(*, source: PathLike | None = None) -> pl.DataFrame:
    """HAM10000: one row for each of 10,015 images of skin lesions. It has no human votes.

    Columns: `item`, `lesion` (the cluster), `truth`, `age` (null for 57 images), `sex`, `localization`,
    7 `p_<class>`, and the 8x8 grey image as `pixel0000` to `pixel0063` (0 to 255). The scores were very
    likely made on the model's own training images, so they flatter it.
    """
    paths = fetch([HAM_METADATA, HAM_PIXELS, HAM_SCORES], source=source)
    metadata, pixels, scores = (pl.read_csv(path.read_bytes()) for path in paths)
    # The pixels have no ids: they follow the metadata's rows, and their `label` would give the truth away.
    images = metadata.hstack(pixels.drop("label"))
    # The scores' own diagnosis calls some akiec lesions scc, so the truth comes from the metadata.
    scores = scores.select(pl.col("image").alias("image_id"), *_HAM_CLASSES)
    return images.join(scores, on="image_id", validate="1:1", maintain_order="left").select(
        pl.col("image_id").alias("item"),
        pl.col("lesion_id").alias("lesion"),
        pl.col("dx").alias("truth"),
        "age",
        "sex",
        "localization",
        *(pl.col(name).alias(f"p_{name}") for name in _HAM_CLASSES),
        pl.col("^pixel.*$"),
    )
