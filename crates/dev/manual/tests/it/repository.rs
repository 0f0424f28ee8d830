//! The files of a checkout, and its pages as parsed Markdown.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser};
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

pub(crate) struct Repository {
    pub(crate) root: PathBuf,
    _temporary: Option<TempDir>,
}

impl Repository {
    pub(crate) fn ours() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
        let ours = Self::at(&root, None);
        let guide = ours.root.join("docs/guide.md");
        assert!(ours.files("md").contains(&guide), "the walk missed docs/");
        ours
    }

    /// A temporary one that holds these paths and texts.
    pub(crate) fn of(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_owned();
        for (path, text) in files {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self::at(&root, Some(folder))
    }

    fn at(root: &Path, temporary: Option<TempDir>) -> Self {
        Self {
            root: root.canonicalize().unwrap(),
            _temporary: temporary,
        }
    }

    pub(crate) fn files(&self, extension: &str) -> Vec<PathBuf> {
        let walk = WalkDir::new(&self.root).min_depth(1).sort_by_file_name();
        let entries = walk.into_iter().filter_entry(|entry| !is_generated(entry));
        entries
            .map(|entry| entry.unwrap().into_path())
            .filter(|path| path.is_file() && path.extension().is_some_and(|e| e == extension))
            .collect()
    }

    pub(crate) fn pages(&self) -> impl Iterator<Item = Page> {
        self.files("md").into_iter().map(Page::read)
    }

    /// `problem`, after the file and line that it is about.
    pub(crate) fn report(&self, page: &Page, offset: usize, problem: &str) -> String {
        let path = page.path.strip_prefix(&self.root).unwrap();
        let line = 1 + page.text[..offset].matches('\n').count();
        format!("{}:{line}: {problem}", path.display())
    }
}

/// Build folders, and hidden ones such as Git's own and a virtual environment.
fn is_generated(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_hidden = name.starts_with('.') && name != ".github" && name != ".ci";
    is_hidden || name == "target" || entry.path().join("CACHEDIR.TAG").exists()
}

pub(crate) struct Page {
    pub(crate) path: PathBuf,
    text: String,
}

impl Page {
    pub(crate) fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        Self { path, text }
    }

    /// Each event, with the offset at which it starts.
    pub(crate) fn events(&self) -> impl Iterator<Item = (Event<'_>, usize)> {
        let parser = Parser::new_ext(&self.text, Options::ENABLE_TABLES);
        let events = parser.into_offset_iter();
        events.map(|(event, range)| (event, range.start))
    }
}
