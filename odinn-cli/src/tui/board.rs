//! What is on the screen, and what each key does to it. No I/O.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::rows::Row;

const PAGE: usize = 10;

#[derive(Default)]
pub struct Snapshot {
    /// The version, the model and the gateway.
    pub facts: String,
    pub approvals: Vec<Row>,
    pub jobs: Vec<Row>,
    pub schedules: Vec<Row>,
    /// Latest first.
    pub events: Vec<Row>,
}

pub enum Input {
    Read(Box<Snapshot>),
    Lost,
    Said(String),
    Key(KeyEvent),
    Resized,
    /// The terminal is gone.
    Closed,
}

pub enum Action {
    Quit,
    Answer { id: String, approved: bool },
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Pane {
    #[default]
    Approvals,
    Jobs,
    Schedules,
    Audit,
}

/// One row, whole. It is a copy, so what the operator answers is what they have read.
pub struct Opened {
    pub row: Row,
    pub scroll: usize,
    /// Its last line has been on the screen.
    pub was_read: bool,
}

#[derive(Default)]
pub struct Board {
    pub snapshot: Snapshot,
    pub is_lost: bool,
    pub said: String,
    pub pane: Pane,
    pub selected: usize,
    pub opened: Option<Opened>,
}

impl Pane {
    pub const ALL: [Self; 4] = [Self::Approvals, Self::Jobs, Self::Schedules, Self::Audit];
}

impl Board {
    pub fn rows(&self, pane: Pane) -> &[Row] {
        match pane {
            Pane::Approvals => &self.snapshot.approvals,
            Pane::Jobs => &self.snapshot.jobs,
            Pane::Schedules => &self.snapshot.schedules,
            Pane::Audit => &self.snapshot.events,
        }
    }

    pub fn take(&mut self, input: Input) -> Option<Action> {
        match input {
            Input::Read(snapshot) => {
                let is_gone = |opened: &mut Opened| {
                    !snapshot
                        .approvals
                        .iter()
                        .any(|row| row.approval_id == opened.row.approval_id)
                };
                if self.pane == Pane::Approvals && self.opened.take_if(is_gone).is_some() {
                    self.said = "That approval has expired, or was answered elsewhere.".into();
                }
                self.snapshot = *snapshot;
                self.is_lost = false;
            }
            Input::Lost => self.is_lost = true,
            Input::Said(said) => self.said = said,
            Input::Key(key) => return self.press(key),
            Input::Resized => {}
            Input::Closed => return Some(Action::Quit),
        }
        self.move_by(0);
        None
    }

    fn press(&mut self, key: KeyEvent) -> Option<Action> {
        self.said.clear();
        let is_answerable = self.pane == Pane::Approvals;
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                return Some(Action::Quit);
            }
            _ if key
                .modifiers
                .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => {}
            KeyCode::Char('q') => return Some(Action::Quit),
            KeyCode::Char('a')
                if is_answerable && self.opened.as_ref().is_some_and(|opened| !opened.was_read) =>
            {
                self.said = "There is more below. Scroll to the end before you approve.".into();
            }
            KeyCode::Char(answer @ ('a' | 'd')) if is_answerable && self.opened.is_some() => {
                let id = self.opened.take()?.row.approval_id?;
                return Some(Action::Answer {
                    id,
                    approved: answer == 'a',
                });
            }
            KeyCode::Esc | KeyCode::Enter if self.opened.is_some() => self.opened = None,
            KeyCode::Char('a' | 'd') if is_answerable => self.open(),
            KeyCode::Enter => self.open(),
            KeyCode::Tab | KeyCode::Right => self.turn(1),
            KeyCode::BackTab | KeyCode::Left => self.turn(Pane::ALL.len() - 1),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1),
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.move_by(PAGE as isize),
            KeyCode::PageUp => self.move_by(-(PAGE as isize)),
            _ => {}
        }
        None
    }

    fn open(&mut self) {
        self.opened = self.rows(self.pane).get(self.selected).map(|row| Opened {
            row: row.clone(),
            scroll: 0,
            was_read: false,
        });
    }

    fn turn(&mut self, steps: usize) {
        self.pane = Pane::ALL[(self.pane as usize + steps) % Pane::ALL.len()];
        self.selected = 0;
        self.opened = None;
    }

    fn move_by(&mut self, rows: isize) {
        let last = self.rows(self.pane).len().saturating_sub(1);
        match &mut self.opened {
            Some(opened) => opened.scroll = opened.scroll.saturating_add_signed(rows),
            None => self.selected = self.selected.saturating_add_signed(rows).min(last),
        }
    }
}
