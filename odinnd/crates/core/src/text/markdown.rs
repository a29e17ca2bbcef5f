//! Markdown from anyone, as HTML that can do nothing but be read.

use std::{collections::HashSet, sync::LazyLock};

use ammonia::{Builder, UrlRelative};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

static SANITISER: LazyLock<Builder<'static>> = LazyLock::new(|| {
    let mut sanitiser = Builder::default();
    sanitiser
        .rm_tags(["img"])
        .add_tag_attributes("code", ["class"])
        .url_schemes(HashSet::from(["http", "https", "mailto"]))
        // A relative link would lead into the gateway, with the cookie.
        .url_relative(UrlRelative::Deny)
        .set_tag_attribute_value("a", "target", "_blank");
    sanitiser
});

/// HTML in the text is shown as text, and an image becomes a link, so that reading fetches nothing.
pub fn to_html(markdown: &str) -> String {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let events = Parser::new_ext(markdown, options).map(|event| match event {
        Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
        Event::Start(Tag::Image {
            link_type,
            dest_url,
            title,
            id,
        }) => Event::Start(Tag::Link {
            link_type,
            dest_url,
            title,
            id,
        }),
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        Event::TaskListMarker(is_done) => Event::Text(if is_done { "☑ " } else { "☐ " }.into()),
        Event::SoftBreak => Event::HardBreak,
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, within_depth(events));
    SANITISER.clean(&html).to_string()
}

/// An HTML parser takes quadratic time over deep nesting, so the deeper tags go and their text
/// stays.
fn within_depth<'a>(events: impl Iterator<Item = Event<'a>>) -> impl Iterator<Item = Event<'a>> {
    const MAX_DEPTH: usize = 32;
    let mut depth = 0;
    events.filter(move |event| match event {
        Event::Start(_) => {
            depth += 1;
            depth <= MAX_DEPTH
        }
        Event::End(_) => {
            depth -= 1;
            depth < MAX_DEPTH
        }
        _ => true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_it_acts() {
        let link = |attributes: &str, text: &str| {
            format!(
                "<p><a {attributes}target=\"_blank\" rel=\"noopener noreferrer\">{text}</a></p>\n"
            )
        };
        for (markdown, html) in [
            (
                "**a** <b onclick=x>",
                "<p><strong>a</strong> &lt;b onclick=x&gt;</p>\n".into(),
            ),
            (
                "<script>x</script>",
                "<p>&lt;script&gt;x&lt;/script&gt;</p>\n".into(),
            ),
            (
                "```rs\n<a>\n```",
                "<pre><code class=\"language-rs\">&lt;a&gt;\n</code></pre>\n".into(),
            ),
            (
                "![cat](https://a.example/c.png)",
                link("href=\"https://a.example/c.png\" ", "cat"),
            ),
            ("[a](javascript:x)", link("", "a")),
            ("[a](/audit)", link("", "a")),
        ] {
            assert_eq!(to_html(markdown), html);
        }
        assert_eq!(
            to_html(&(">".repeat(50_000) + "x"))
                .matches("<blockquote>")
                .count(),
            32
        );
    }
}
