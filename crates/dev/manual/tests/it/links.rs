//! Every relative link leads to a file of the repository, and to a heading if it names one.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use crate::repository::{Page, Repository};

fn broken_links(repository: &Repository) -> Vec<String> {
    let mut problems = Vec::new();
    for page in repository.pages() {
        for (event, offset) in page.events() {
            let link = match event {
                Event::Start(Tag::Link {
                    link_type: LinkType::Email,
                    ..
                }) => continue,
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => dest_url,
                _ => continue,
            };
            if let Err(why) = follow(repository, &page, &link) {
                problems.push(repository.report(&page, offset, &format!("`{link}` {why}")));
            }
        }
    }
    problems
}

fn follow(repository: &Repository, from: &Page, link: &str) -> Result<(), &'static str> {
    if link.contains("://") || link.starts_with("mailto:") {
        return Ok(());
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match path {
        "" => from.path.clone(),
        _ => from.path.with_file_name(&*decode(path)),
    };
    let target = target.canonicalize().map_err(|_| "names no file")?;
    if !target.starts_with(&repository.root) {
        return Err("leaves the repository");
    }
    let is_page = target.extension().is_some_and(|e| e == "md");
    if is_page && !anchor.is_empty() && !anchors(&Page::read(target)).contains(&*decode(anchor)) {
        return Err("names no heading");
    }
    Ok(())
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Page) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    let mut text = String::new();
    for (event, _) in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(piece) | Event::Code(piece) => text.push_str(&piece),
            Event::End(TagEnd::Heading(_)) => {
                let mut plain = text.to_lowercase().replace(' ', "-");
                plain.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
                let numbered = (1..).map(|n| format!("{plain}-{n}"));
                let mut names = std::iter::once(plain.clone()).chain(numbered);
                let free = names.find(|name| !anchors.contains(name));
                anchors.extend(free);
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn none_is_broken() {
    let problems = broken_links(&Repository::ours());
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn each_kind_of_break_is_found() {
    let readme = "\
# Top
[a](docs/a%20b.md#1-the-if_absent-call) [b](docs/a%20b.md#again-1) [c](#top) [d](docs)
[e](https://example.com/#x) <someone@example.com> `[f](in-code.md)`
[g](docs/gone.md)
![h](gone.svg)
[i](docs/a%20b.md#again-2)
[j](#not-a-heading)
[k](..)

| in a table |
|---|
| [l](guide.md) |

```sh
# not a heading
```
";
    let other = "## 1. The `if_absent` call\n## Again\n## Again\n[up](../README.md#top)";
    let repository = Repository::of(&[("README.md", readme), ("docs/a b.md", other)]);
    assert_eq!(
        broken_links(&repository),
        [
            "README.md:4: `docs/gone.md` names no file",
            "README.md:5: `gone.svg` names no file",
            "README.md:6: `docs/a%20b.md#again-2` names no heading",
            "README.md:7: `#not-a-heading` names no heading",
            "README.md:8: `..` leaves the repository",
            "README.md:12: `guide.md` names no file",
        ]
    );
}
