import numpy as np
import slicer
from support import panels

from oncomri.scene import nodes, tables


def test_any_cell_keeps_its_place_through_a_saved_scene(tmp_path):
    columns = {"Code": ["", 'the "big" one'], 'Note\t"1"': ["a\tb", "c\nd"], "Value": [np.nan, 1 / 3]}
    tables.store(nodes.add(tables.CLASS_NAME, "Cohort"), columns, editable=True)
    panels.save_and_reopen(tmp_path)
    table = tables.read(slicer.util.getNode("Cohort"))
    assert [table.texts(heading) for heading in table][:2] == [["", "the ”big” one"], ["a b", "c d"]]
    np.testing.assert_allclose(table.numbers("Value"), columns["Value"], rtol=1e-14)
