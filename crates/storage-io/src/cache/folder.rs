//! The folder on disk, which processes share: `OBJECT/NAME` for each file, and `usage`.
//!
//! Readers take no lock, as a file appears whole, by a rename, and carries a checksum. Nothing is
//! synced. A writer locks `usage`, which holds a number that the folder's size does not exceed.

use std::fs::{self, DirBuilder, DirEntry, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;

use super::disk::PATIENCE;
use super::format::{BLOCK, CHECKSUM_SIZE, FOLDER, Id, Slot};

/// What a folder takes on disk, and the unit that a file takes.
const PAGE: u64 = 4096;
/// The folder itself, and `usage`.
const EMPTY_SIZE: u64 = 2 * PAGE;

pub(super) struct Folder {
    root: PathBuf,
    /// Held by the one thread that waits for other processes.
    writing: Mutex<()>,
    /// Held from deciding to publish a file until it is there.
    publishing: Mutex<()>,
}

impl Folder {
    pub(super) fn new(dir: &Path) -> Self {
        Self {
            root: dir.join(FOLDER),
            writing: Mutex::new(()),
            publishing: Mutex::new(()),
        }
    }

    /// A damaged file is `InvalidData`, and is removed.
    pub(super) fn read(&self, slot: Slot) -> io::Result<Bytes> {
        let path = self.path(slot)?;
        let file = File::open(&path)?;
        let metadata = file.metadata()?;
        require_private(&metadata)?;
        let size = metadata.len().min(2 * BLOCK);
        let mut content = vec![0; size as usize];
        (&file).read_exact(&mut content)?;
        match content.split_last_chunk() {
            Some((rest, checksum)) if slot.checksum(rest) == *checksum => {
                content.truncate(content.len() - CHECKSUM_SIZE);
                // Eviction goes by this time. A disk that refuses it can still be read.
                drop(file.set_modified(SystemTime::now()));
                Ok(content.into())
            }
            _ => {
                fs::remove_file(path)?;
                Err(io::Error::new(ErrorKind::InvalidData, "a file is damaged"))
            }
        }
    }

    pub(super) fn has(&self, slot: Slot) -> bool {
        self.path(slot).is_ok_and(|path| path.is_file())
    }

    /// Publishes the file, if it `is_wanted` still at that moment.
    pub(super) fn write(
        &self,
        slot: Slot,
        content: &[u8],
        max_size: u64,
        is_wanted: impl FnOnce() -> bool,
    ) -> io::Result<()> {
        let cost = PAGE + on_disk((content.len() + CHECKSUM_SIZE) as u64);
        let room = max_size.checked_sub(cost);
        let Some(room) = room.filter(|&room| room >= EMPTY_SIZE) else {
            return Ok(());
        };
        let path = match self.path(slot) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                private_folder().create(&self.root)?;
                self.path(slot)?
            }
            path => path?,
        };
        // A runtime waits for this job when it ends, so a suspended process must not hold it up.
        let deadline = Instant::now() + PATIENCE;
        let _turn = self
            .writing
            .try_lock_until(deadline)
            .ok_or(ErrorKind::TimedOut)?;
        let _locked = self.reserve(cost, room, deadline)?;
        // Under the lock one name is enough, so crashes leave at most one such file.
        let temporary = self.root.join("new");
        unless_missing(fs::remove_file(&temporary))?;
        let mut file = private_file().create_new(true).open(&temporary)?;
        file.write_all(content)?;
        file.write_all(&slot.checksum(content))?;
        file.set_modified(SystemTime::now())?;
        drop(file);
        private_folder().create(self.root.join(slot.object.to_string()))?;
        let _publishing = self.publishing.lock();
        match is_wanted() {
            true => fs::rename(temporary, path),
            false => fs::remove_file(temporary),
        }
    }

    /// Removes all files of `objects`, also one that this process is just publishing.
    pub(super) fn remove(&self, objects: &[Id]) -> io::Result<()> {
        drop(self.publishing.lock());
        let remove = |id: &Id| fs::remove_dir_all(self.root()?.join(id.to_string()));
        objects.iter().map(remove).try_for_each(unless_missing)
    }

    /// Counts `cost` in, after making sure that no more than `room` is taken. Gives the lock.
    fn reserve(&self, cost: u64, room: u64, deadline: Instant) -> io::Result<File> {
        let mut usage = private_file().create(true).open(self.root.join("usage"))?;
        require_private(&usage.metadata()?)?;
        while let Err(error) = usage.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(error),
                _ if Instant::now() > deadline => return Err(ErrorKind::TimedOut.into()),
                _ => std::thread::sleep(Duration::from_micros(200)),
            }
        }
        // It holds the number and then its complement, so that damage shows.
        let (mut size, mut complement) = ([0; 8], [0; 8]);
        let read = usage.read_exact(&mut size);
        let read = read.and_then(|()| usage.read_exact(&mut complement));
        let size = u64::from_be_bytes(size);
        let size = match read {
            Ok(()) if size <= room && !size == u64::from_be_bytes(complement) => size + cost,
            // A tenth more goes, so that the next scan is far off.
            _ => self.evict(room - room / 10)? + cost,
        };
        usage.rewind()?;
        usage.write_all([size, !size].map(u64::to_be_bytes).as_flattened())?;
        Ok(usage)
    }

    /// Removes the files that were used longest ago, down to `target` bytes. Gives what is left.
    fn evict(&self, target: u64) -> io::Result<u64> {
        let (mut size, mut files) = (EMPTY_SIZE, Vec::new());
        for object in our_entries(&self.root)? {
            if !object.file_type().is_ok_and(|kind| kind.is_dir()) {
                continue;
            }
            let listed = files.len();
            // Another process may be removing what is listed.
            for file in our_entries(&object.path()).into_iter().flatten() {
                if let Ok(metadata) = file.metadata() {
                    size += on_disk(metadata.len());
                    files.push((metadata.modified()?, on_disk(metadata.len()), file.path()));
                }
            }
            if files.len() > listed || fs::remove_dir(object.path()).is_err() {
                size += PAGE;
            }
        }
        files.sort_unstable();
        for (_, cost, path) in files {
            if size <= target {
                break;
            }
            unless_missing(fs::remove_file(&path))?;
            let is_last = path.parent().is_some_and(|it| fs::remove_dir(it).is_ok());
            size -= cost + PAGE * u64::from(is_last);
        }
        Ok(size)
    }

    fn path(&self, Slot { object, name }: Slot) -> io::Result<PathBuf> {
        Ok(self.root()?.join(format!("{object}/{name}")))
    }

    /// Checked at each use, since others may have the right to replace it, as in `/tmp`.
    fn root(&self) -> io::Result<&Path> {
        let metadata = fs::symlink_metadata(&self.root)?;
        require_private(&metadata)?;
        match metadata.is_dir() {
            true => Ok(&self.root),
            false => Err(ErrorKind::NotADirectory.into()),
        }
    }
}

/// Nothing is ever removed that the cache could not have named.
fn our_entries(folder: &Path) -> io::Result<impl Iterator<Item = DirEntry> + use<>> {
    let is_ours = |entry: &DirEntry| entry.file_name().to_str().is_some_and(Id::is_name);
    Ok(fs::read_dir(folder)?.flatten().filter(is_ours))
}

fn on_disk(len: u64) -> u64 {
    len.div_ceil(PAGE).max(1) * PAGE
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

fn private_folder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.recursive(true);
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

#[cfg(unix)]
fn require_private(metadata: &fs::Metadata) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    if metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0 {
        return Ok(());
    }
    let why = "it belongs to another user, or is open to others";
    Err(io::Error::new(ErrorKind::PermissionDenied, why))
}

#[cfg(not(unix))]
fn require_private(_: &fs::Metadata) -> io::Result<()> {
    Ok(())
}
