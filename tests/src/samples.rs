//! Small documents and pictures, written from their formats' specifications.

use std::io::{Cursor, Write};

pub use image::ImageFormat;
use image::{Rgb, RgbImage};
use zip::{ZipWriter, write::SimpleFileOptions};

/// Each line of a page's text is a line on that page. It may hold no `(`, `)` or `\`.
pub fn pdf(pages: &[impl AsRef<str>]) -> Vec<u8> {
    pdf_with_trailer(pages, "")
}

/// It claims a password that is not the empty one.
pub fn encrypted_pdf() -> Vec<u8> {
    let key = "ab".repeat(32);
    let trailer = format!(
        "/ID [<01> <01>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{key}> /U <{key}> >>"
    );
    pdf_with_trailer(&["hidden"], &trailer)
}

fn pdf_with_trailer(pages: &[impl AsRef<str>], more: &str) -> Vec<u8> {
    let kids: String = (0..pages.len())
        .map(|index| format!("{} 0 R ", 4 + 2 * index))
        .collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_owned(),
    ];
    for page in pages {
        let lines: String = page
            .as_ref()
            .lines()
            .map(|line| format!("({line}) Tj 0 -14 Td\n"))
            .collect();
        let stream = format!("BT /F1 10 Tf 50 780 Td\n{lines}ET");
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents {} 0 R \
             /Resources << /Font << /F1 3 0 R >> >> >>",
            objects.len() + 2
        ));
        objects.push(format!(
            "<< /Length {} >>\nstream\n{stream}\nendstream",
            stream.len()
        ));
    }
    let mut more = more.to_owned();
    // Readers look for that dictionary among the objects.
    if let Some((before, dictionary)) = more.clone().split_once("/Encrypt ") {
        objects.push(dictionary.into());
        more = format!("{before}/Encrypt {} 0 R", objects.len());
    }
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1);
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let trailer = format!("<< /Size {} /Root 1 0 R {more} >>", objects.len() + 1);
    format!(
        "{file}{table}trailer\n{trailer}\nstartxref\n{}\n%%EOF\n",
        file.len()
    )
    .into()
}

/// `body` is WordprocessingML.
pub fn docx(body: &str) -> Vec<u8> {
    let namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main";
    let document =
        format!(r#"<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>"#);
    archive(&[("word/document.xml", &document)])
}

/// One sheet, `Costs`, whose `rows` are SpreadsheetML. The style 1 is a date.
pub fn xlsx(rows: &str) -> Vec<u8> {
    let relations = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="{relations}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let workbook = format!(
        r#"<workbook xmlns:r="{relations}"><sheets><sheet name="Costs" r:id="r1"/></sheets></workbook>"#
    );
    archive(&[
        ("_rels/.rels", &link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", &workbook),
        (
            "xl/_rels/workbook.xml.rels",
            &link("worksheet", "worksheets/sheet1.xml"),
        ),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#,
        ),
        (
            "xl/worksheets/sheet1.xml",
            &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ),
    ])
}

pub fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive
            .start_file(name, SimpleFileOptions::default())
            .expect("start a file");
        archive.write_all(content.as_bytes()).expect("write it");
    }
    archive.finish().expect("finish the archive").into_inner()
}

pub fn picture(format: ImageFormat, width: u32, height: u32) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let image = RgbImage::from_pixel(width, height, Rgb([200, 30, 30]));
    image
        .write_to(&mut bytes, format)
        .expect("encode the picture");
    bytes.into_inner()
}
