"""The files of HTK, Kaldi and Sphinx, and models from other libraries."""

from .._base import publish
from ._alignments import write_ctm, write_textgrid
from ._arpa import read_arpa, write_arpa
from ._bif import read_bif, write_bif
from ._corpora import read_kaldi_data, read_transcripts
from ._hmmlearn import from_hmmlearn
from ._htk_features import HTKFeatures, read_htk_features, write_htk_features
from ._htk_labels import Label, read_htk_labels, read_mlf, write_htk_labels, write_mlf
from ._htk_models import read_htk_models, write_htk_models
from ._lexicon import read_lexicon, write_lexicon
from ._slf import read_slf, read_word_network, write_slf

__all__ = [
    "HTKFeatures",
    "Label",
    "from_hmmlearn",
    "read_arpa",
    "read_bif",
    "read_htk_features",
    "read_htk_labels",
    "read_htk_models",
    "read_kaldi_data",
    "read_lexicon",
    "read_mlf",
    "read_slf",
    "read_transcripts",
    "read_word_network",
    "write_arpa",
    "write_bif",
    "write_ctm",
    "write_htk_features",
    "write_htk_labels",
    "write_htk_models",
    "write_lexicon",
    "write_mlf",
    "write_slf",
    "write_textgrid",
]

publish(__name__)
