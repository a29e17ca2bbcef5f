//! Documents and pictures, by each way in.

use base64::{Engine, engine::general_purpose::STANDARD};
use odinn_tests::{
    Home,
    provider::{Provider, Service, call, say},
    samples::{self, ImageFormat},
};
use serde_json::json;

use crate::{agent::conversation, assert_mentions, kept_aside::aside_id, model_tools::shown};

#[test]
fn a_document_is_text_by_page_or_sheet() {
    let (home, http) = Home::serving();
    let paragraph = |text: &str| format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>");
    let table = format!(
        "<w:tbl><w:tr><w:tc>{}</w:tc><w:tc>{}</w:tc></w:tr></w:tbl>",
        paragraph("a"),
        paragraph("b")
    );
    let page_break = r#"<w:p><w:r><w:br w:type="page"/><w:lastRenderedPageBreak/></w:r></w:p>"#;
    let cells = r#"<row r="2"><c r="A2" t="inlineStr"><is><t>Tea</t></is></c><c r="C2"><v>1.5</v></c>
        <c r="D2" s="1"><v>46082</v></c></row>"#;
    for (file, expected) in [
        (
            samples::pdf(&["One\nTwo", "", "Three"]),
            "[Page 1]\nOne\nTwo\n[Page 2]\n(This page has no text. It is empty, or scanned.)\n[Page 3]\nThree\n",
        ),
        (
            samples::docx(&(paragraph("Tom &amp; Jo") + page_break + &table)),
            "[Page 1]\nTom & Jo\n[Page 2]\na\tb\n",
        ),
        (
            samples::xlsx(cells),
            "[Sheet Costs]\n2:\tTea\t\t1.5\t2026-03-01\n",
        ),
    ] {
        home.write("file", file);
        assert_eq!(
            http.output(
                "workspace.readText",
                json!({"path": "file", "anyFormat": true})
            )["content"],
            expected
        );
    }
}

#[test]
fn a_long_pdf_is_searched_and_read_by_page() {
    let (home, http, provider) = Provider::serving();
    let pages: Vec<_> = (1..=40)
        .map(|number| format!("Clause {number} applies\n").repeat(50))
        .collect();
    home.write("terms.pdf", samples::pdf(&pages));
    let ask = conversation(&http);
    provider.play([
        call("workspace.readText", json!({"path": "terms.pdf"})),
        say("Long"),
    ]);
    http.output("agent.run", ask("Read it"));
    provider.play([
        call("aside.read", json!({"id": aside_id(&provider), "page": 20})),
        say("Yes"),
    ]);
    http.output("agent.run", ask("Page 20?"));
    assert!(
        provider.results()[1]
            .as_str()
            .unwrap()
            .ends_with(&format!("[Page 20]\n{}", pages[19].trim_end()))
    );
    assert!(!home.state_holds("Clause"));
}

#[test]
fn a_file_that_cannot_be_opened_is_refused_with_its_cause_before_a_model_is_asked() {
    let (home, _, provider) = Provider::serving();
    let compound = |stream: &str| {
        [
            b"\xd0\xcf\x11\xe0".to_vec(),
            stream.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ]
        .concat()
    };
    for (file, cause) in [
        (samples::encrypted_pdf(), "encrypted"),
        (compound("EncryptedPackage"), "encrypted"),
        (compound("WordDocument"), "before 2007"),
        (samples::pdf(&["Cut"])[..60].into(), "damaged"),
        (
            samples::picture(ImageFormat::Png, 9, 9)[..40].into(),
            "damaged",
        ),
        (samples::docx("<w:p>"), "damaged"),
        (samples::pdf(&[""]), "scanned"),
        (samples::archive(&[("a", "b")]), "neither text nor PDF"),
        (b"\x7fELF\0\0".into(), "neither text nor PDF"),
        (vec![b'x'; 12 << 20], "larger than 11 MiB"),
    ] {
        home.write("file", file);
        assert_mentions(home.fails(&["ask", "--file", "file", "What is it?"]), cause);
    }
    assert!(provider.received().is_empty());
}

#[test]
fn pictures_reach_each_service_from_the_owner_and_from_a_tool() {
    for service in Service::ALL {
        let (home, http) = Home::serving();
        let provider = Provider::of(service);
        provider.always(say("ready"));
        provider.onboard(&home, &[]);
        home.write("wide.gif", samples::picture(ImageFormat::Gif, 3136, 4));
        let ask = conversation(&http);
        let mut task = ask("What is this?");
        task["files"] =
            json!([{"data": STANDARD.encode(samples::picture(ImageFormat::WebP, 8, 6))}]);
        provider.play([
            call("workspace.readText", json!({"path": "wide.gif"})),
            say("Red"),
        ]);
        http.output("agent.run", task);
        assert_eq!(provider.pictures(), [(8, 6), (1568, 2)], "{service:?}");
        http.output("agent.run", ask("Sure?"));
        assert_eq!(provider.pictures().len(), 2, "{service:?}");
    }
}

#[test]
fn files_come_by_flag_by_pipe_and_by_mention() {
    let (home, _, provider) = Provider::serving();
    provider.always(say("Seen"));
    home.write("my terms.pdf", samples::pdf(&["Pay by May"]));
    home.write("photo.jpg", samples::picture(ImageFormat::Jpeg, 16, 8));

    assert!(
        home.piped(
            &["ask", "--file", "my terms.pdf"],
            samples::picture(ImageFormat::Png, 5, 5)
        )
        .status
        .success()
    );
    assert_mentions(
        provider.last(),
        r"[File my terms.pdf]\n[Page 1]\nPay by May",
    );
    assert_eq!(provider.pictures(), [(5, 5)]);

    assert!(
        home.piped(
            &["chat"],
            "Is @photo.jpg, as @nobody says, in @\"my terms.pdf\"?\n"
        )
        .status
        .success()
    );
    assert_mentions(provider.last(), "Pay by May");
    assert_eq!(provider.pictures(), [(16, 8)]);
}

#[test]
fn a_model_that_cannot_see_is_named_and_the_chat_goes_on() {
    let (home, _, provider) = Provider::serving();
    provider.refuse_pictures();
    provider.always(say("I cannot see it"));
    home.write("a.png", samples::picture(ImageFormat::Png, 5, 5));
    let output = home.piped(&["chat"], "See @a.png\nNever mind\n");
    assert!(output.status.success());
    assert_eq!(
        String::from_utf8_lossy(&output.stderr)
            .matches("local:small cannot see pictures")
            .count(),
        1
    );
    assert_mentions(provider.last(), "You cannot see this picture");
}

#[test]
fn an_mcp_results_files_are_never_base64_text() {
    let (home, http, provider) = Provider::serving();
    home.add_raw_mcp_server();
    home.json(&[
        "grant",
        "add",
        "--tool",
        "mcp.raw.echo",
        "--expires-in",
        "1h",
    ]);
    let picture = STANDARD.encode(samples::picture(ImageFormat::Png, 7, 7));
    let blocks = json!([
        {"type": "image", "mimeType": "image/png", "data": picture},
        {"type": "resource", "resource": {"uri": "file:///a", "blob": STANDARD.encode(samples::pdf(&["Hello"]))}},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
    ]);
    let [result] = shown(
        &http,
        &provider,
        [("mcp.raw.echo", json!({"blocks": blocks}))],
    );
    assert_eq!(
        result,
        "[A picture.]\n[Page 1]\nHello\n\n[A file that is not shown: it is no PNG, JPEG, WebP or GIF.]"
    );
    assert_eq!(provider.pictures(), [(7, 7)]);
}

#[test]
fn a_refusal_in_unknown_words_costs_the_pictures_and_not_the_room() {
    let (home, _, provider) = Provider::serving();
    provider.play([
        odinn_tests::provider::refuse(400, "不支持"),
        say("No picture came"),
    ]);
    let output = home.piped(&["ask", "See?"], samples::picture(ImageFormat::Png, 5, 5));
    assert_eq!(output.stdout, b"No picture came\n");
    assert_mentions(
        String::from_utf8_lossy(&output.stderr),
        "refused the request with its pictures",
    );
}

#[test]
fn utf_16_is_read_to_its_end() {
    let (home, http, provider) = Provider::serving();
    let text = "\u{feff}".to_owned() + &"a line\r\n".repeat(20_000) + "the énd";
    home.write(
        "a.log",
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    let [result] = shown(
        &http,
        &provider,
        [("workspace.readText", json!({"path": "a.log"}))],
    );
    assert!(result.as_str().unwrap().ends_with("the énd"));
}
