import numpy as np
import pytest

from htvw_dask.methods.encoding.spec import EncoderSpec
from jobs.peers import vlfeat_encoders as vlfeat
from tests.methods.encoding.samples import descriptors, fitted

pytestmark = pytest.mark.skipif(not vlfeat.available(), reason="VLFeat is absent; install libvlfeat-dev")


def test_fisher_matches_vlfeat():
    encoder, photo = fitted(EncoderSpec("fisher", 16, pca=12, position=True)), descriptors(1500, 1)
    arrays = encoder.arrays()
    peer = vlfeat.fisher(
        encoder.reduction.apply(*photo), arrays["priors"], encoder.centres, arrays["variances"]
    )
    assert encoder.encode(*photo) @ peer.transpose(1, 0, 2).ravel() == pytest.approx(1, abs=1e-3)


def test_vlad_matches_vlfeat():
    encoder, photo = fitted(EncoderSpec("vlad", 16)), descriptors(1500, 1)
    peer = vlfeat.vlad(encoder.reduction.apply(*photo), encoder.centres)
    np.testing.assert_allclose(encoder.encode(*photo), peer.ravel(), atol=1e-4)
