//! Checks every Markdown file of the repository.

mod links;
mod repository;
mod snippets;
