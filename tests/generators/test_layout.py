"""Every environment's folder has the same shape."""

import graphlib
import itertools

import grimp
import pytest

from worldloom.generators import ENVIRONMENTS

PARTS = ("settings", "scene", "environment", "generator")  # each may import only those before it
# MiniWoB is a short adapter in one module, built on the parts of `web`.
KINDS = [kind for kind in ENVIRONMENTS.built_in if kind != "miniwob"]


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("worldloom", exclude_type_checking_imports=False, cache_dir=None)


def test_no_folder_has_an_import_cycle_even_for_types(imports):
    modules = imports.find_descendants("worldloom.generators")
    edges = {module: imports.find_modules_directly_imported_by(module) for module in modules}
    graphlib.TopologicalSorter(edges).prepare()  # its CycleError lists the cycle


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_has_the_four_parts_in_order(imports, kind):
    folder, _, registered = ENVIRONMENTS.built_in[kind].partition(":")[0].rpartition(".")
    modules = [f"{folder}.{part}" for part in PARTS]
    assert registered == "generator" and set(modules) <= imports.modules
    for lower, higher in itertools.combinations(modules, 2):
        assert imports.find_shortest_chain(importer=lower, imported=higher) is None
