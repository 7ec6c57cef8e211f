"""The content of a report on a table of many exams."""

from oncomri.findings import Findings
from oncomri.report.document import Report, Section


def report(title: str, findings: Findings) -> Report:
    sections = [Section("Notes", findings.notes)] if findings.notes else []
    sections += [Section(name, table=columns) for name, columns in findings.tables().items()]
    plots = findings.plots()
    return Report(title, [*sections, Section("Figures", figures=plots)] if plots else sections)
