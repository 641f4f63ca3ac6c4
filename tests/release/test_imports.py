import subprocess
import sys
from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions, and those only for types, count too."""
    graph = grimp.build_graph("bythebook", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 300


def test_the_parser_is_loaded_only_for_a_shell_line():
    program = (
        "import sys; from bythebook.domain.calls.patterns import *;"
        "compiled('Bash(ls)').catches(Call('Read', {})); sys.exit('tree_sitter' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
