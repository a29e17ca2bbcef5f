use std::process::ExitCode;

use clap::Parser;
use odinnd::daemon;

fn main() -> ExitCode {
    let has_succeeded = match &Vec::from_iter(std::env::args_os().skip(1))[..] {
        [flag] if flag == odinn_documents::child::FLAG => odinn_documents::child::main().is_ok(),
        [flag] if flag == odinn_documents::child::MAIL_FLAG => {
            odinn_documents::child::try_mail().is_ok()
        }
        [flag, folder] if flag == odinn_encoder::child::FLAG => {
            odinn_encoder::child::main(folder.as_ref()).is_ok()
        }
        _ => return daemon::main(daemon::Args::parse()),
    };
    u8::from(!has_succeeded).into()
}
