//! The board, in 80 by 24 or more. Every text passes through `printable`.

use ratatui::{
    Frame,
    layout::{
        Constraint,
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Block, BorderType, Padding, Paragraph, Row, Table, TableState},
};

use super::{
    board::{Board, Opened, Pane},
    rows::one_line,
};
use crate::failure::printable;

pub fn board(frame: &mut Frame, board: &mut Board) {
    let [head, body, foot] = Layout::vertical([Length(1), Fill(1), Length(1)]).areas(frame.area());
    frame.render_widget(heading(board), head);
    frame.render_widget(footing(board), foot);
    if let Some(opened) = &mut board.opened {
        return detail(frame, body, opened);
    }
    let waiting = board.snapshot.approvals.len().clamp(1, 5) as u16;
    let areas: [Rect; 4] =
        Layout::vertical([Length(waiting + 2), Fill(3), Fill(2), Fill(3)]).areas(body);
    for (pane, area) in Pane::ALL.into_iter().zip(areas) {
        list(frame, area, board, pane);
    }
}

fn heading(board: &Board) -> Line<'static> {
    if board.is_lost {
        return " Odinn is not running. Waiting for it; `odinn start` starts it."
            .yellow()
            .bold()
            .into();
    }
    Line::from_iter([
        " ● ".green(),
        "Odinn".bold(),
        printable(&board.snapshot.facts).dim(),
    ])
}

fn footing(board: &Board) -> Line<'static> {
    let keys: &[_] = match (&board.opened, board.pane) {
        _ if !board.said.is_empty() => return format!(" {}", one_line(&board.said)).bold().into(),
        (Some(_), Pane::Approvals) => &[
            ("a", "approve"),
            ("d", "deny"),
            ("↑↓", "scroll"),
            ("esc", "back"),
        ],
        (Some(_), _) => &[("↑↓", "scroll"), ("esc", "back")],
        (None, Pane::Approvals) => &[
            ("enter", "read, then approve or deny"),
            ("↑↓", "choose"),
            ("tab", "next list"),
        ],
        (None, _) => &[("enter", "open"), ("↑↓", "choose"), ("tab", "next list")],
    };
    keys.iter()
        .chain([&("q", "quit")])
        .flat_map(|(key, does)| [format!(" {key}").bold(), format!(" {does} ").dim()])
        .collect()
}

fn frame_titled(title: String, is_chosen: bool) -> Block<'static> {
    let style = if is_chosen {
        Style::new().cyan()
    } else {
        Style::new().dim()
    };
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(style);
    block
        .title(format!(" {title} ").bold().not_dim())
        .padding(Padding::horizontal(1))
}

fn list(frame: &mut Frame, area: Rect, board: &Board, pane: Pane) {
    let (title, if_empty, widths): (_, _, &[Constraint]) = match pane {
        Pane::Approvals => (
            "Approvals",
            "Nothing waits for you.",
            &[Fill(1), Length(14)],
        ),
        Pane::Jobs => (
            "Jobs",
            "`odinn job submit` queues one.",
            &[Length(12), Length(17), Length(20), Fill(1)],
        ),
        Pane::Schedules => (
            "Schedules",
            "`odinn cron add` makes one.",
            &[Fill(2), Fill(3), Length(12), Length(6)],
        ),
        Pane::Audit => (
            "Audit",
            "Nothing has happened yet.",
            &[Length(12), Length(25), Length(20), Fill(1)],
        ),
    };
    let rows = board.rows(pane);
    let is_chosen = pane == board.pane;
    let is_counted = matches!(pane, Pane::Approvals | Pane::Schedules) && !rows.is_empty();
    let block = frame_titled(
        if is_counted {
            format!("{title} ({})", rows.len())
        } else {
            title.into()
        },
        is_chosen,
    );
    if rows.is_empty() {
        return frame.render_widget(Paragraph::new(if_empty.dim()).block(block), area);
    }
    let table = Table::new(
        rows.iter().map(|row| Row::new(row.cells.clone())),
        widths.to_vec(),
    );
    let mut state = TableState::new().with_selected(is_chosen.then_some(board.selected));
    frame.render_stateful_widget(
        table
            .block(block)
            .row_highlight_style(Style::new().reversed()),
        area,
        &mut state,
    );
}

fn detail(
    frame: &mut Frame,
    area: Rect,
    Opened {
        row,
        scroll,
        was_read,
    }: &mut Opened,
) {
    let block = frame_titled(one_line(&row.title), true);
    let inner = block.inner(area);
    let whole = printable(&row.detail).replace('\t', "    ");
    let lines: Vec<Line> = (whole.lines())
        .flat_map(|line| {
            let style = match line.chars().next() {
                Some('+') => Style::new().green(),
                Some('-') => Style::new().red(),
                _ => Style::new(),
            };
            wrap(line, usize::from(inner.width))
                .into_iter()
                .map(move |part| Line::styled(part, style))
        })
        .collect();
    let height = usize::from(inner.height);
    *scroll = lines.len().saturating_sub(height).min(*scroll);
    let below = lines.len().saturating_sub(*scroll + height);
    *was_read |= below == 0 && height > 0;
    let block = block.title_bottom(
        if below > 0 {
            format!(" {below} more lines below ")
        } else {
            String::new()
        }
        .yellow(),
    );
    frame.render_widget(
        Paragraph::new(Vec::from_iter(lines.into_iter().skip(*scroll).take(height))).block(block),
        area,
    );
}

/// No space is dropped, and a row that goes on is marked, so that it cannot pass for a line of its
/// own.
fn wrap(line: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut used = 0;
    for character in line.chars() {
        let columns = Span::raw(&*character.encode_utf8(&mut [0; 4])).width();
        if used + columns > width {
            rows.push(std::mem::replace(&mut row, "↳".into()));
            used = 1;
        }
        row.push(character);
        used += columns;
    }
    rows.push(row);
    rows
}
