import unittest
from pathlib import Path

from support import in_new_process


class Manual(unittest.TestCase):
    def test_its_examples_run(self):
        """scripts/check-python puts the page here."""
        blocks = Path(__file__).with_name("python.md").read_text().split("```python\n")[1:]
        self.assertEqual(len(blocks), 2)
        for block in blocks:
            in_new_process("-c", block.split("```")[0])
