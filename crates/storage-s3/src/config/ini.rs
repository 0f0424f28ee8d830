//! INI files, by the rules of Python's `configparser`, with which the AWS CLI reads them. AWS's
//! own Rust parser, in `aws-runtime`, has other rules: it drops `[profile "my lake"]`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use storage_core::Result;

use crate::errors::invalid_config;

const MAX_FILE: u64 = 4 << 20;
/// The section whose settings every other inherits.
const INHERITED: &str = "DEFAULT";

/// Settings by their names in lower case. A value keeps the indented lines below it.
type Settings = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub(crate) struct Section {
    pub(crate) own: Settings,
    inherited: Arc<Settings>,
}

impl Section {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let value = self.own.get(name).or(self.inherited.get(name));
        value.map(String::as_str)
    }
}

/// The sections of a file, in order. What is no regular file has none. No error quotes a line, as
/// it may hold a secret.
pub(super) fn read(path: &Path) -> Result<Vec<(String, Section)>> {
    if !path.is_file() {
        return Ok(Vec::new());
    }
    let invalid = |why: String| invalid_config(format!("{} {why}", path.display()));
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_string(&mut text))
        .map_err(|error| invalid(format!("cannot be read as UTF-8 text ({})", error.kind())))?;
    if text.len() as u64 > MAX_FILE {
        return Err(invalid("has more than 4 MiB".into()));
    }
    parse(&text).map_err(|(line, why)| invalid(format!("is damaged: line {line} {why}")))
}

/// The value of `name` in a block: the indented lines below a setting with no value of its own.
pub(crate) fn nested<'a>(block: &'a str, name: &str) -> Option<&'a str> {
    let lines = block.strip_prefix('\n')?.lines();
    let mut pairs = lines.filter_map(|line| line.split_once('='));
    let (_, value) = pairs.rfind(|(found, _)| found.trim() == name)?;
    Some(value.trim())
}

fn parse(text: &str) -> Result<Vec<(String, Section)>, (usize, &'static str)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut sections = BTreeMap::<&str, (usize, Settings)>::new();
    let (mut header, mut setting, mut depth) = (None, None::<String>, 0);
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        let indent = line.chars().take_while(|c| c.is_whitespace()).count();
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let mut section = header.and_then(|name| Some(&mut sections.get_mut(name)?.1));
        let above = section.as_mut().zip(setting.as_ref());
        if let Some(value) = above.and_then(|(section, name)| section.get_mut(name))
            && indent > depth
        {
            if (value.is_empty() || value.starts_with('\n')) && !line.contains('=') {
                return Err((number, "is in a block, and has no `=`"));
            }
            value.extend(["\n", line]);
            continue;
        }
        depth = indent;
        if let Some((name, _)) = line.strip_prefix('[').and_then(|l| l.rsplit_once(']')) {
            if sections.contains_key(name) && name != INHERITED {
                return Err((number, "repeats a section"));
            }
            sections.entry(name).or_insert((number, Settings::new()));
            (header, setting) = (Some(name), None);
            continue;
        }
        let pair = line.split_once(['=', ':']);
        let pair = pair.filter(|(name, _)| !name.is_empty() && !name.starts_with('['));
        let Some((section, (name, value))) = section.zip(pair) else {
            return Err((
                number,
                "is neither a `[section]` nor a `name = value` in one",
            ));
        };
        let name = setting.insert(name.trim().to_lowercase());
        if section.insert(name.clone(), value.trim().into()).is_some() {
            return Err((number, "repeats a setting"));
        }
    }
    let inherited = Arc::new(sections.remove(INHERITED).unwrap_or_default().1);
    let mut sections = Vec::from_iter(sections);
    sections.sort_by_key(|(_, (line, _))| *line);
    let sections = sections.into_iter().map(|(name, (_, own))| {
        let inherited = inherited.clone();
        (name.to_owned(), Section { own, inherited })
    });
    Ok(sections.collect())
}
