"""A save replaces the old file whole, or leaves it alone."""

import errno
import os
from dataclasses import replace

import numpy as np
import pytest
from saved_checks import fit_levels
from saved_rows import fit_constant, numbers

import eqk
from eqk._posterior.posterior import model_of
from eqk.basis import (
    Linear,
)


@pytest.mark.parametrize("existed", [True, False])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["numpy.lib.format.write_array", "os.fsync", "os.replace"])
def test_a_failed_save_leaves_the_folder_as_it_was(step, error, existed, path, monkeypatch):
    def contents():
        return {file.name: file.read_bytes() for file in path.parent.iterdir()}

    def fail(*arguments, **options):
        raise error

    if existed:
        eqk.save(fit_constant(40), path)
    before, post = contents(), fit_constant(50)
    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(step, fail)
        eqk.save(post, path)
    assert contents() == before


def test_what_cannot_be_saved_leaves_the_old_file(path):
    class Mine(Linear):
        pass

    eqk.save(fit_constant(40), path)
    for post, message in [
        (fit_levels(frozenset("a"), frozenset("b")), "frozenset, which cannot be saved"),
        (eqk.fit(*numbers(0, 40)[:2], basis=Mine()), "Mine is not a term of eqk.basis"),
        (fit_constant(50).moments, "post must be a Posterior"),
    ]:
        with pytest.raises(TypeError, match=message):
            eqk.save(post, path)
    assert eqk.load(path).n_rows == 40


@pytest.mark.skipif(os.name != "posix", reason="links and permissions are POSIX's")
def test_saving_again_keeps_a_link_and_the_permissions(path):
    eqk.save(fit_constant(40), path)
    path.chmod(0o640)
    link = path.with_name("latest.eqk")
    link.symlink_to(path)
    eqk.save(fit_constant(50), link)
    assert link.is_symlink()
    assert eqk.load(path).n_rows == 50
    assert path.stat().st_mode & 0o777 == 0o640
    assert sorted(path.parent.iterdir()) == [link, path]


def test_wrong_paths(path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        eqk.save(fit_constant(40), path / "inner.eqk")
    with pytest.raises(ValueError, match="is a folder"):
        eqk.save(fit_constant(40), path.parent)
    with pytest.raises(FileNotFoundError):
        eqk.load(path)


def test_a_model_that_could_not_be_loaded_is_not_saved(path):
    model = model_of(fit_constant(40))
    solution = replace(model.solution, log_evidence=np.array([np.inf]))
    with pytest.raises(ValueError, match="log_evidence is not finite"):
        eqk.save(eqk.Posterior(model._replace(solution=solution)), path)
    assert not path.exists()
