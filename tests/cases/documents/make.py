"""Writes the documents in this folder, which are committed.

It needs LibreOffice, and python-docx, openpyxl, reportlab, pypdf[crypto] and msoffcrypto-tool.
"""

import datetime
import os
import subprocess
import tempfile
import zipfile
import zlib
from pathlib import Path

import docx
import openpyxl
import pypdf
from msoffcrypto.format.ooxml import OOXMLFile
from PIL import Image, ImageDraw
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

ROWS = [("Region", "Orders", "Owner"), ("North", "120", "Zoë"), ("South", "80", "Ana")]


def save_with_libreoffice(source, extension):
    with tempfile.TemporaryDirectory() as home:
        command = ["soffice", "--headless", "--convert-to", extension, "--outdir", ".", source]
        subprocess.run(command, check=True, env={"HOME": home, "PATH": os.defpath})


def write_report(scratch):
    report = docx.Document()
    report.add_heading("Quarterly report", 1)
    report.add_paragraph("Sales at the café rose by 12% to €4,200.")
    table = report.add_table(len(ROWS), 3, "Table Grid")
    for row, values in zip(table.rows, ROWS):
        for cell, value in zip(row.cells, values):
            cell.text = value
    report.add_page_break()
    report.add_paragraph("The outlook is steady.")
    report.save(scratch / "report.docx")
    for extension in ["docx", "doc", "odt", "pdf"]:
        save_with_libreoffice(scratch / "report.docx", extension)


def write_budget(scratch):
    book = openpyxl.Workbook()
    costs = book.active
    costs.title = "Costs"
    costs.append(["Item", "Due", "Amount", "Share"])
    costs.append(["Rent", datetime.date(2026, 3, 1), 1200.5, "=C2/C4"])
    costs.append(["Café", datetime.date(2026, 4, 15), 399.5, "=C3/C4"])
    costs.append(["Total", None, "=SUM(C2:C3)"])
    for row in range(2, 5):
        costs.cell(row, 3).number_format = "#,##0.00"
        costs.cell(row, 4).number_format = "0%"
    book.create_sheet("Notes").append(["Approved by", "김민준"])
    book.save(scratch / "budget.xlsx")
    for extension in ["xlsx", "xls", "ods"]:
        save_with_libreoffice(scratch / "budget.xlsx", extension)
    # openpyxl calculates nothing, so its formulas have no values.
    book["Notes"].sheet_state = "hidden"
    book.save("uncalculated.xlsx")


def write_scans():
    picture = Image.new("1", (1240, 1754), 1)
    ImageDraw.Draw(picture).text((100, 100), "Invoice 42", font_size=60)
    picture.resize((62, 88)).save("picture.png")
    for name in ["scan.pdf", "scan-in-part.pdf", "scan-recognised.pdf"]:
        canvas = Canvas(name)
        if name == "scan-in-part.pdf":
            canvas.drawString(72, 720, "The signed invoice follows.")
            canvas.showPage()
        canvas.drawImage(ImageReader(picture), 0, 0, 595, 842)
        if name == "scan-recognised.pdf":
            # A scanner lays the words that it recognises over the picture, in invisible ink.
            words = canvas.beginText(48, 770)
            words.setTextRenderMode(3)
            words.textLine("Invoice 42 is payable within thirty days of its date.")
            canvas.drawText(words)
        canvas.save()


def write_protected():
    for name, password in [("encrypted.pdf", "secret"), ("print-protected.pdf", "")]:
        writer = pypdf.PdfWriter(clone_from="report.pdf")
        writer.encrypt(password, "owner", algorithm="AES-128")
        writer.write(name)
    with open("report.docx", "rb") as plain, open("encrypted.docx", "wb") as encrypted:
        OOXMLFile(plain).encrypt("secret", encrypted)


def write_bombs():
    book = openpyxl.Workbook()
    book.active["A1"] = "near"
    book.active["XFD1048576"] = "far"
    book.save("far-cell.xlsx")

    with (
        zipfile.ZipFile("report.docx") as report,
        zipfile.ZipFile("bomb.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=9) as bomb,
    ):
        for name in report.namelist():
            padding = b" " * (129 << 20) if name == "word/document.xml" else b""
            bomb.writestr(name, report.read(name) + padding)

    packer = zlib.compressobj(9)
    packed = b"".join(packer.compress(b" " * (1 << 20)) for _ in range(2048)) + packer.flush()
    stream = pypdf.generic.StreamObject()
    stream.set_data(zlib.compress(packed, 9))
    name = pypdf.generic.NameObject
    stream[name("/Filter")] = pypdf.generic.ArrayObject([name("/FlateDecode")] * 2)
    writer = pypdf.PdfWriter()
    writer.add_blank_page(595, 842)[name("/Contents")] = writer._add_object(stream)
    writer.write("bomb.pdf")


os.chdir(Path(__file__).parent)
with tempfile.TemporaryDirectory() as folder:
    write_report(Path(folder))
    write_budget(Path(folder))
write_scans()
write_protected()
write_bombs()
