//! No Rust snippet escapes the compiler, and none that runs names a remote store.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use crate::repository::{Page, Repository};

/// With any other tag after `rust`, rustdoc skips the block or expects it not to compile.
const COMPILED_TAGS: [&str; 3] = ["no_run", "should_panic", "standalone_crate"];
const LOCAL_SCHEMES: [&str; 3] = ["file", "mem", "memory"];

const NO_LANGUAGE: &str = "give the block a language, such as `rust`, `sh` or `text`";
const MISSPELLED: &str = "rustdoc compiles only blocks whose language is spelled `rust`";
const SKIPPED: &str = "this tag keeps the block from being compiled";
const TEST: &str = "a doctest drops a test function unchecked: show a plain function";
const REMOTE: &str = "this runs and names a remote store: mark it `no_run`, or drop `main`";
const NOT_INCLUDED: &str = "no crate includes this page: add it to storage-manual's `lib.rs`";

struct Block {
    offset: usize,
    /// The language, then rustdoc's attributes.
    tags: Vec<String>,
    code: String,
}

impl Block {
    fn has(&self, tag: &str) -> bool {
        self.tags.iter().any(|t| t == tag)
    }

    fn problem(&self, is_included: bool) -> Option<&'static str> {
        let is_compiled = |tag: &String| COMPILED_TAGS.contains(&tag.as_str());
        let Some((language, attributes)) = self.tags.split_first() else {
            return Some(NO_LANGUAGE);
        };
        if self.has("ignore") || self.has("compile_fail") {
            Some(SKIPPED)
        } else if is_compiled(language) {
            Some(NO_LANGUAGE)
        } else if language != "rust" {
            let is_meant = ["rs", "rust"].contains(&language.to_lowercase().as_str());
            is_meant.then_some(MISSPELLED)
        } else if !attributes.iter().all(is_compiled) {
            Some(SKIPPED)
        } else if self.code.contains("#[test]") || self.code.contains("#[tokio::test") {
            Some(TEST)
        } else if self.awaits_when_run() && self.names_remote_store() {
            Some(REMOTE)
        } else {
            (!is_included).then_some(NOT_INCLUDED)
        }
    }

    fn awaits_when_run(&self) -> bool {
        let has_runtime = self.code.contains("async fn main") || self.code.contains("block_on");
        has_runtime && !self.has("no_run")
    }

    fn names_remote_store(&self) -> bool {
        self.code.match_indices("://").any(|(at, _)| {
            let mut words = self.code[..at].rsplit(|c: char| !c.is_ascii_alphanumeric());
            !LOCAL_SCHEMES.contains(&words.next().unwrap_or_default())
        })
    }
}

fn blocks(page: &Page) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut open = None;
    for (event, offset) in page.events() {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(kind)), _) => {
                let info = match &kind {
                    CodeBlockKind::Fenced(info) => info,
                    CodeBlockKind::Indented => "",
                };
                let tags = info.split([',', ' ']).filter(|tag| !tag.is_empty());
                let (tags, code) = (tags.map(str::to_owned).collect(), String::new());
                open = Some(Block { offset, tags, code });
            }
            (Event::Text(text), Some(block)) => block.code.push_str(&text),
            (Event::End(TagEnd::CodeBlock), _) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

/// The files that some crate's library has as documentation.
fn included_pages(repository: &Repository) -> BTreeSet<PathBuf> {
    let mut pages = BTreeSet::new();
    for source in repository.files("rs") {
        let inside = source.strip_prefix(&repository.root).unwrap();
        // Cargo runs no doctests of tests and examples.
        if !inside.iter().any(|folder| folder == "src") {
            continue;
        }
        let text = fs::read_to_string(&source).unwrap();
        let attributes = text.lines().filter(|line| line.trim().starts_with('#'));
        pages.extend(attributes.filter_map(|line| {
            let (_, rest) = line.split_once("doc = include_str!(\"")?;
            let (path, _) = rest.split_once('"')?;
            source.with_file_name(path).canonicalize().ok()
        }));
    }
    pages
}

fn problems(repository: &Repository) -> Vec<String> {
    let included = included_pages(repository);
    let mut problems = Vec::new();
    for page in repository.pages() {
        for block in blocks(&page) {
            let problem = block.problem(included.contains(&page.path));
            problems.extend(problem.map(|why| repository.report(&page, block.offset, why)));
        }
    }
    problems
}

#[test]
fn all_are_compiled() {
    let problems = problems(&Repository::ours());
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn each_way_round_the_compiler_is_found() {
    let include = "#[doc = include_str!(\"../page.md\")]\nmod page {}";
    let cases = [
        ("```rust\nfn f() {}\n```", None),
        ("```sh\nls\n```", None),
        ("```\nfn f() {}\n```", Some(NO_LANGUAGE)),
        ("    fn f() {}", Some(NO_LANGUAGE)),
        ("```no_run\nfn f() {}\n```", Some(NO_LANGUAGE)),
        ("```rs\nfn f() {}\n```", Some(MISSPELLED)),
        ("```Rust\nfn f() {}\n```", Some(MISSPELLED)),
        ("```ignore\nfn f() {}\n```", Some(SKIPPED)),
        ("```rust,ignore\nfn f() {}\n```", Some(SKIPPED)),
        ("```rust ignore-linux\nfn f() {}\n```", Some(SKIPPED)),
        ("- ```rust,compile_fail\n  f\n  ```", Some(SKIPPED)),
        ("```rust\n#[test] fn f() {}\n```", Some(TEST)),
        ("```rust\nasync fn main() { \"s3://b\" }\n```", Some(REMOTE)),
        ("```rust\nasync fn main() { \"mem://b\" }\n```", None),
        ("```rust,no_run\nasync fn main() { \"s3://b\" }\n```", None),
    ];
    for (page, expected) in cases {
        let repository = Repository::of(&[("page.md", page), ("src/lib.rs", include)]);
        let expected = Vec::from_iter(expected.map(|why| format!("page.md:1: {why}")));
        assert_eq!(problems(&repository), expected, "{page}");
    }
}

#[test]
fn a_page_that_no_library_includes_is_found() {
    let include = "#[doc = include_str!(\"../page.md\")]";
    let commented = format!("// {include}");
    for source in [("src/lib.rs", &*commented), ("tests/it.rs", include)] {
        let repository = Repository::of(&[("page.md", "```rust\nfn f() {}\n```"), source]);
        let expected = format!("page.md:1: {NOT_INCLUDED}");
        assert_eq!(problems(&repository), [expected]);
    }
}
