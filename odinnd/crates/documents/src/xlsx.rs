//! A workbook as lines of tab-separated values, each after its row's number.

use std::io::Cursor;

use calamine::{DataRef, ExcelDateTime, Reader, Xlsx, XlsxError};

use crate::fault::{Fault, MAX_TEXT_BYTES};

pub const WORKBOOK: &str = "xl/workbook.xml";

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

pub fn text(bytes: &[u8]) -> Result<String, Fault> {
    let mut workbook = Workbook::new(Cursor::new(bytes)).map_err(|_| Fault::Damaged)?;
    let mut text = String::new();
    for name in workbook.sheet_names() {
        text += &format!("[Sheet {name}]");
        match write_cells(&mut workbook, &name, &mut text) {
            // A chart has a sheet of its own, without cells.
            Ok(()) | Err(XlsxError::NotAWorksheet(_)) => text.push('\n'),
            Err(_) => return Err(Fault::Damaged),
        }
    }
    Ok(text)
}

/// Cell by cell, since one stray value in a far corner would make a whole grid huge.
fn write_cells(
    workbook: &mut Workbook<'_>,
    sheet: &str,
    text: &mut String,
) -> Result<(), XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let mut last_row = None;
    let mut last_column = 0;
    while text.len() <= MAX_TEXT_BYTES
        && let Some(cell) = cells.next_cell()?
    {
        let value = shown(cell.get_value());
        if value.is_empty() {
            continue;
        }
        let (row, column) = cell.get_position();
        if last_row.replace(row) != Some(row) {
            *text += &format!("\n{}:\t", row + 1);
            last_column = 0;
        }
        *text += &"\t".repeat(column.saturating_sub(last_column) as usize);
        *text += &value.replace(['\t', '\n'], " ");
        last_column = column;
    }
    Ok(())
}

fn shown(value: &DataRef<'_>) -> String {
    match value {
        DataRef::DateTime(time) => shown_time(time),
        other => calamine::Data::from(other.clone()).to_string(),
    }
}

fn shown_time(time: &ExcelDateTime) -> String {
    if time.is_duration() || time.as_f64() < 1.0 {
        let seconds = (time.as_f64() * 86_400.0).round() as u64;
        return format!(
            "{}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
    }
    let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
    let date = format!("{year}-{month:02}-{day:02}");
    match (hour, minute, second) {
        (0, 0, 0) => date,
        _ => format!("{date} {hour:02}:{minute:02}:{second:02}"),
    }
}
