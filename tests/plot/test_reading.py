import csv
import io
import re
import tracemalloc

import numpy as np
from support import PROBE_HEADER, Case, probe_row, result, sample
from weft_plot import delays
from weft_plot.messages import Failure
from weft_plot.reader import read_file


def as_spreadsheet(text: str, delimiter: str, quoting: int = csv.QUOTE_MINIMAL) -> str:
    """With decimal commas, capital truth values, the columns reversed and one added."""
    saved = io.StringIO()
    for row in csv.reader(text.splitlines()):
        cells = [cell.upper() if cell in ("true", "false") else cell.replace(".", ",") for cell in reversed(row)]
        csv.writer(saved, delimiter=delimiter, quoting=quoting).writerow([*cells, "a note"])
    return saved.getvalue()


class StoredFiles(Case):
    def test_the_json_of_release_0_1_is_read(self) -> None:
        results = self.read(sample("bench-0.1.json")).results
        self.assertEqual([each.size for each in results], [0, 8, 4096, 1 << 20, 4096, 1 << 20, 8, 4 << 20])
        self.assertEqual((results[1].mean_us, results[1].p50_us, results[1].p99_us), (0.43104, 0.385, 0.518))
        self.assertEqual(results[6].setup, ("echo", "local", 2, 1, 1, 64))

    def test_the_csv_of_release_0_1_is_read(self) -> None:
        results = self.read(sample("bench-0.1.csv")).results
        self.assertEqual([each.p50_us for each in results], [2.984, 2.888, 18.112, 131.584, None, None])
        self.assertEqual((results[4].setup.provider, results[4].bytes_per_s), ("tcp;ofi_rxm", 10609028.763943002))

    def test_the_table_of_release_0_1_is_read(self) -> None:
        results = self.read(sample("bench-0.1.txt")).results
        self.assertEqual([each.setup.test for each in results], ["bandwidth"] * 6 + ["put"] * 3 + ["echo"] * 3)
        self.assertEqual((results[6].mean_us, results[6].p99_us, results[6].messages_per_s), (35.16, 59.01, 769868))
        self.assertAlmostEqual(results[11].bytes_per_s, 244.87e6, delta=1)

    def test_the_pairs_of_release_0_1_are_read(self) -> None:
        results = self.read(sample("pairs-0.1.csv")).results
        self.assertEqual(results, self.read(sample("pairs-0.1.json")).results)
        self.assertEqual((len(results), results[4].pair), (6, ((1, 3), ("node1", "node1"), False)))

    def test_the_probes_of_release_0_1_are_read(self) -> None:
        run, = self.read(sample("probe-0.1.csv")).runs
        self.assertEqual((run.probes, run.mean[2].tolist()), (8, [7573269, 5135, 437, 4698]))


class Variants(Case):
    def assert_same(self, original: str, variants: dict[str, object]) -> None:
        def values(content: object) -> object:
            contents = self.read(content)
            return contents.results, [run.mean.tolist() for run in contents.runs]

        for name, variant in variants.items():
            with self.subTest(name):
                self.assertEqual(values(variant), values(original))

    def test_what_a_shell_or_a_launcher_adds_changes_nothing(self) -> None:
        noise = "\n\nsrun: job 12 queued, waiting for resources\n--------\n[node1:4711] 3 more processes, 2 hosts\n"
        for name in ("bench-0.1.json", "bench-0.1.csv", "bench-0.1.txt", "pairs-0.1.csv", "probe-0.1.csv"):
            text = sample(name)
            self.assert_same(text, {
                "CRLF": text.replace("\n", "\r\n"),
                "UTF-8": text.encode("utf-8-sig"),
                "a stray byte": b"caf\xe9\n" + text.encode(),
                "noise": noise + text.replace("\n", noise),
                "no last newline": text.rstrip(),
                **{prefix: re.sub("(?m)^(?=.)", prefix, text)
                   for prefix in ("[1,0]<stdout>:", "[job-node1-7@1,0]<stdout>: ", "0: ", " 0: ", "[0] ")}})

    def test_what_a_spreadsheet_does_changes_nothing(self) -> None:
        for text in map(sample, ("bench-0.1.csv", "pairs-0.1.csv", "probe-0.1.csv")):
            self.assert_same(text, {
                "semicolons": as_spreadsheet(text, ";"),
                "sep": "sep=;\r\nOur results;;;\r\n;;;\r\n" + as_spreadsheet(text, ";"),
                "tabs": as_spreadsheet(text, "\t"),
                "quotes": as_spreadsheet(text, ",", csv.QUOTE_ALL)})

    def test_exponents_and_capital_truth_are_read(self) -> None:
        only, = self.read("test;size;bytes_per_s;from;to;slow\nrate;1,024E+03;1,23E+07;0;1;TRUE\n").results
        self.assertEqual((only.size, only.bytes_per_s, only.pair.slow), (1024, 1.23e7, True))

    def test_one_file_may_mix_every_format(self) -> None:
        names = ("bench-0.1.csv", "probe-0.1.csv", "bench-0.1.json", "bench-0.1.txt", "probe-0.1.csv", "pairs-0.1.csv")
        contents = self.read("".join("\ufeff" + sample(name) for name in names))
        self.assertEqual((len(contents.results), [run.probes for run in contents.runs]), (32, [8, 8]))


class BadLines(Case):
    def test_a_bad_result_is_named_with_its_file_line_and_cause(self) -> None:
        header = "test,size,mean_us,p50_us\n"
        for lines, cause in (
                ("\n" + result()[:40], "cut short"), ("\n" + result(size=-1), "negative"),
                ("\n" + result(size=1.5), "not a whole number"), ("\n" + result(p50_us=float("nan")), "not a number"),
                ("\n" + result(p50_us=1e300), "out of range"), ("\n" + result(size=None), "size is missing"),
                ("\n" + result(to=1), "from is missing"), ('\n{"rtt_p50_ns":5}\n', "--csv"),
                ("\nlatency,tcp,2,8,100,5.5\n", "no header"), ("\ntest,mean_us\n", "no column size"),
                (header + "put,8,#N/A,1\n", 'mean_us is "#N/A"'), (header + "put,8,1,5,\n", "5 fields"),
                (header + "put,8,1", "cut short"), (header + "pu", "cut short"), (header + "put,8,,\n", "none of"),
                (header + 'put,8,"1,234",\n', "ambiguous"), (header + 'put,"1,024",1,1\n', "thousands"),
                (header + 'put,8,"1,234",1.5\n', "ambiguous"), (header + "put,1.000,1,1\n", "thousands"),
                (PROBE_HEADER + probe_row(0, rtt=""), "rtt_ns is missing"),
                ("\n# rate between each pair of 2 ranks\n 0 1 8 62 14692 0.12 90.1 local\n", "--json or --csv")):
            with self.subTest(lines):
                self.assertEqual(len(self.read(result() + lines, warning=f"/in:3: .*{cause}").results), 1)

    def test_a_row_of_a_spreadsheets_errors_is_left_out_and_its_neighbours_kept(self) -> None:
        rows = "size,test,mean_us\n8,put,1\n#N/A,#N/A,#N/A\n32,put,3\n"
        self.assertEqual([each.size for each in self.read(rows, warning='in:3: .*size is "#N/A"').results], [8, 32])
        rows = PROBE_HEADER + probe_row(0) + probe_row(1, "#N/A") + probe_row(2)
        run, = self.read(rows, warning='in:3: .*rtt_ns is "#N/A"').runs
        self.assertEqual(run.probes, 2)

    def test_a_line_break_in_a_quoted_field_costs_at_most_its_own_row(self) -> None:
        last = 'test,size,mean_us,note\nput,8,1,"two\nlines"\nput,16,2,\n'
        self.assertEqual([each.size for each in self.read(last).results], [8, 16])
        first = 'note,test,size,mean_us\n"two\nlines",put,8,1\n,put,16,2\n'
        self.assertEqual([each.size for each in self.read(first, warning="in:3: .*line break").results], [16])

    def test_a_result_that_follows_a_cut_one_on_its_line_is_kept(self) -> None:
        only, = self.read(result()[:30] + result(size=16), warning="in:1: .*cut short").results
        self.assertEqual(only.size, 16)

    def test_a_message_shows_control_characters_as_text(self) -> None:
        self.read(result() + result(size="\x1b]0;x\n!"), warning=re.escape(r'"\x1b]0;x\n!"'))

    def test_many_bad_lines_are_counted(self) -> None:
        with self.assertRaisesRegex(Failure, "no results"):
            self.read(result(size="x") * 50)
        self.assertIn("30 more bad lines", self.said.getvalue().splitlines()[20])

    def test_a_file_without_results_is_an_error(self) -> None:
        for content in ("", "hello\n", PROBE_HEADER, bytes(range(256)), b"PK\x03\x04", b"x" * (3 << 20)):
            with self.subTest(content[:20]), self.assertRaisesRegex(Failure, "/in (has no results|is not lines)"):
                self.read(content)

    def test_a_file_in_another_encoding_is_an_error_that_names_the_right_one(self) -> None:
        for name in ("bench-0.1.json", "bench-0.1.csv", "bench-0.1.txt", "probe-0.1.csv"):
            with self.subTest(name), self.assertRaisesRegex(Failure, "UTF-8"):
                self.read(sample(name).encode("utf-16"))


class LongRuns(Case):
    def test_outliers_and_line_numbers_survive_a_long_run(self) -> None:
        rows = [probe_row(number) for number in range(30000)]
        rows[12345], rows[20000] = probe_row(12345, 10 ** 9, -70), probe_row(20000, "inf")
        run, = self.read(PROBE_HEADER + "".join(rows), warning="in:20002: .*rtt_ns").runs
        self.assertEqual((run.probes, run.greatest[:, 1].max(), run.least[:, 2].min()), (29999, 1e9, -70))
        self.assertLessEqual(len(run.mean), delays.MOST_SLICES)
        self.assertAlmostEqual(run.mean[run.greatest[:, 1].argmax(), 0], 12345e3, delta=run.slice_ns)

    def test_empty_one_way_columns_are_read_at_once_and_one_by_one(self) -> None:
        rows = [probe_row(number, 5, "", "") for number in range(3)]
        expected = [[number * 1000, 5, np.nan, np.nan] for number in range(3)]
        np.testing.assert_equal(delays.samples_at_once(rows, ",", PROBE_HEADER.strip().split(",")), expected)
        np.testing.assert_equal(self.read(PROBE_HEADER + "".join(rows)).runs[0].mean, expected)

    def test_sorted_rows_are_one_run_and_appended_rows_another(self) -> None:
        rows = "".join(map(probe_row, (3, 1, 0, 2, 0, 1)))
        self.assertEqual([run.probes for run in self.read(PROBE_HEADER + rows).runs], [4, 2])

    def test_memory_does_not_grow_with_the_run(self) -> None:
        def peak(count: int) -> int:
            path = self.write(PROBE_HEADER + "".join(map(probe_row, range(count))))
            tracemalloc.start()
            read_file(str(path))
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            return most

        self.assertLess(peak(90000), peak(30000) + (1 << 20))
