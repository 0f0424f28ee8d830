//! What is measured, against whom, and to what goal.

use crate::clients::{Contender, Library, MAX_BYTES_IN_FLIGHT, MAX_CONNECTIONS, Tuning};
use crate::data::{KIB, MIB};
use crate::goals::{Goal, Rivals};
use crate::server::Shape;
use crate::work::{Layout, Tree, Work};

const PEERS: [Library; 2] = [Library::ObjectStore, Library::Opendal];

#[derive(Debug, Clone, Copy)]
pub enum Store {
    Server(Shape),
    Minio,
    Disk,
}

/// One row on one shape.
pub struct Case {
    pub row: String,
    pub shape: &'static str,
    pub title: String,
    pub work: Work,
    /// The rivals that run as they come.
    pub defaults: Vec<Library>,
    /// The rivals that run at the best of `sweep`.
    pub tuned: Vec<Library>,
    pub sweep: Vec<Tuning>,
    pub repeats: u64,
    pub goals: Vec<Goal>,
}

impl Case {
    pub fn new(row: &str, shape: &'static str, title: &str, work: Work) -> Self {
        Self {
            row: row.to_owned(),
            shape,
            title: title.to_owned(),
            work,
            defaults: PEERS.into(),
            tuned: Vec::new(),
            sweep: Vec::new(),
            // Runs bound by CPU or disk, and those that meet stalls by chance, vary the most.
            repeats: match shape {
                "cloud" | "far" => 3,
                "stalls" | "held" | "crawl" => 5,
                "narrow" => 1,
                _ => 7,
            },
            goals: Vec::new(),
        }
    }

    fn sweeping(mut self, tuned: &[Library], unit: u64, settings: &[(usize, u64)]) -> Self {
        for &(at_once, size) in settings {
            let bytes = size * unit;
            assert!(at_once <= MAX_CONNECTIONS && at_once as u64 * bytes <= MAX_BYTES_IN_FLIGHT);
            self.sweep.push(Tuning { at_once, bytes });
        }
        self.tuned = tuned.into();
        self
    }

    fn goal(mut self, goal: impl Into<Option<Goal>>) -> Self {
        self.goals.extend(goal.into());
        self
    }

    fn repeats(self, repeats: u64) -> Self {
        Self { repeats, ..self }
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.row, self.shape)
    }

    pub fn store(&self) -> Store {
        match self.shape {
            "near" => Store::Server(Shape::NEAR),
            "cloud" => Store::Server(Shape::CLOUD),
            "far" => Store::Server(Shape::FAR),
            "stalls" => Store::Server(Shape::STALLS),
            "held" => Store::Server(Shape::HELD),
            "crawl" => Store::Server(Shape::CRAWL),
            "narrow" => Store::Server(Shape::NARROW),
            "unshaped" => Store::Server(Shape::UNSHAPED),
            "minio" => Store::Minio,
            "disk" => Store::Disk,
            other => unreachable!("the plan has no shape `{other}`"),
        }
    }
}

impl From<Library> for Contender {
    fn from(library: Library) -> Self {
        Self {
            library,
            tuning: None,
        }
    }
}

/// Every case, with sizes and counts multiplied by `scale`.
pub fn cases(scale: f64) -> Vec<Case> {
    let scaled = |full: u64| ((full as f64 * scale) as u64).max(1);
    let mut cases = transfers(scaled(192 * MIB));
    cases.extend(stragglers(scaled(96 * MIB)));
    cases.extend(listings(scaled));
    cases.extend(small_calls(scaled));
    cases.extend(disk(scaled));
    cases.extend(copies(scaled));
    cases.extend(crate::sync::cases(scaled));
    cases.extend(crate::scan::cases(scaled));
    cases
}

fn transfers(size: u64) -> Vec<Case> {
    let mut cases = Vec::new();
    for (row, title, work) in [
        ("read", "read 192 MiB whole", Work::ReadWhole { size }),
        (
            "stream",
            "read 192 MiB as a stream",
            Work::ReadStream { size },
        ),
        ("write", "write 192 MiB from a stream", Work::Write { size }),
    ] {
        for shape in ["near", "cloud", "far", "stalls", "minio"] {
            let is_write = row == "write";
            let is_near = matches!(shape, "near" | "minio");
            let of_best = if is_near { 1.0 } else { 0.9 };
            let sweep: &[_] = match (is_write, is_near) {
                (false, true) => &[(2, 16), (4, 8), (8, 4), (16, 2), (32, 2)],
                (false, false) => &[(32, 2), (32, 6), (48, 4), (64, 1), (64, 3)],
                (true, true) => &[(4, 16), (8, 8), (16, 5), (32, 6)],
                (true, false) => &[(24, 8), (32, 6), (48, 5)],
            };
            let case = Case::new(row, shape, title, work)
                .sweeping(&PEERS, MIB, sweep)
                .goal(
                    (!is_write && shape == "cloud").then_some(Goal::Speed(15.0, Rivals::Defaults)),
                )
                .goal(Goal::Speed(of_best, Rivals::All));
            cases.push(case);
        }
    }
    cases
}

fn stragglers(size: u64) -> Vec<Case> {
    let mut cases = Vec::new();
    for (row, title, work, setting) in [
        (
            "read-96",
            "read 96 MiB whole",
            Work::ReadWhole { size },
            (48, 2),
        ),
        (
            "stream-96",
            "read 96 MiB as a stream",
            Work::ReadStream { size },
            (48, 2),
        ),
        (
            "write-96",
            "write 96 MiB from a stream",
            Work::Write { size },
            (48, 5),
        ),
    ] {
        let case = |shape| Case {
            defaults: Vec::new(),
            ..Case::new(row, shape, title, work)
        };
        cases.extend(["held", "crawl"].map(|shape| {
            case(shape)
                .sweeping(&PEERS, MIB, &[setting])
                .goal(Goal::OfCalm(2.5))
                .goal(Goal::Traffic(1.15, size))
        }));
        // A whole read hangs up on its first reply, of which a little more has then been sent.
        cases.push(case("narrow").goal(Goal::Traffic(1.01, size)));
    }
    cases
}

fn listings(scaled: impl Fn(u64) -> u64) -> Vec<Case> {
    let mut cases = Vec::new();
    for (name, words, layout) in [
        ("skewed", "skewed partitions", Layout::Skewed),
        ("random", "random names", Layout::Random),
        ("numbered", "numbered names", Layout::Numbered),
    ] {
        let list = |row: &str, count: &str, keys| {
            let title = format!("list {count} keys, {words}");
            Case::new(
                row,
                "cloud",
                &title,
                Work::List {
                    layout,
                    keys: scaled(keys),
                },
            )
        };
        let large = list(&format!("list-{name}"), "100,000", 100_000);
        cases.push(
            large
                .goal(Goal::Speed(8.0, Rivals::Defaults))
                .goal(Goal::Requests(2.0)),
        );
        for (count, keys) in [("1,500", 1500), ("5,000", 5000), ("20,000", 20_000)] {
            let small = list(&format!("list-{name}-{keys}"), count, keys);
            let small = match keys {
                1500 => small.repeats(5).goal(Goal::Speed(1.0, Rivals::Defaults)),
                _ => small.repeats(1),
            };
            cases.push(small.goal(Goal::Requests(2.0)));
        }
    }
    let command = Work::ListCommand {
        layout: Layout::Partitions,
        keys: scaled(100_000),
    };
    let title = "`ls -r` of 100,000 keys in 300 skewed partitions";
    cases.push(
        Case::new("ls", "cloud", title, command)
            .goal(Goal::Speed(10.0, Rivals::Defaults))
            .goal(Goal::Requests(2.0)),
    );
    let delete = Work::DeletePrefix {
        keys: scaled(100_000),
    };
    let delete = Case::new("delete", "cloud", "delete a prefix of 100,000 keys", delete);
    cases.push(delete.goal(Goal::Speed(4.0, Rivals::Defaults)));
    cases
}

fn small_calls(scaled: impl Fn(u64) -> u64) -> Vec<Case> {
    let get_ranges = Rivals::Only(Library::ObjectStore);
    let ranges = Work::Ranges {
        row_groups: scaled(40),
    };
    let stalled = Work::SmallReads {
        count: scaled(4000),
        at_once: 32,
    };
    let mut cases = vec![
        Case::new("ranges", "cloud", "read 200 column chunks", ranges)
            .sweeping(&PEERS, KIB, &[(32, 64), (64, 64), (64, 1024)])
            .goal(Goal::Speed(1.2, get_ranges))
            .goal(Goal::Bytes(1.25, get_ranges)),
        Case::new(
            "small-read",
            "stalls",
            "4,000 reads of 4 KiB, 32 at once",
            stalled,
        )
        .repeats(3)
        .goal(Goal::P99(0.2))
        .goal(Goal::Requests(1.05)),
    ];
    for (shape, words, count) in [("unshaped", "10,000", 10_000), ("minio", "1,000", 1000)] {
        let (count, at_once) = (scaled(count), 16);
        for (verb, work) in [
            ("read", Work::SmallReads { count, at_once }),
            ("write", Work::SmallWrites { count, at_once }),
        ] {
            let title = format!("{words} {verb}s of 4 KiB, 16 at once");
            let case = Case::new(&format!("small-{verb}"), shape, &title, work)
                .goal(Goal::Speed(1.0, Rivals::Defaults))
                .goal((shape == "unshaped").then_some(Goal::OneRequestEach(count)));
            cases.push(case);
        }
    }
    cases
}

fn disk(scaled: impl Fn(u64) -> u64) -> Vec<Case> {
    let (size, at_once) = (scaled(192 * MIB), 16);
    let case = |row, title, work| {
        Case::new(row, "disk", title, work).goal(Goal::Speed(1.0, Rivals::Defaults))
    };
    let mut large = case("read", "read 192 MiB whole", Work::ReadWhole { size });
    large.defaults.push(Library::StdFs);
    let listing = Work::List {
        layout: Layout::Skewed,
        keys: scaled(100_000),
    };
    vec![
        large.goal(Goal::Speed(0.9, Rivals::Only(Library::StdFs))),
        case(
            "small-read",
            "20,000 reads of 4 KiB, 16 at once",
            Work::SmallReads {
                count: scaled(20_000),
                at_once,
            },
        ),
        case("write", "write 192 MiB durably", Work::Write { size }),
        case(
            "small-write",
            "1,000 durable writes of 4 KiB, 16 at once",
            Work::SmallWrites {
                count: scaled(1000),
                at_once,
            },
        ),
        case("list-skewed", "list 100,000 files", listing).repeats(3),
    ]
}

fn copies(scaled: impl Fn(u64) -> u64) -> Vec<Case> {
    let tree = Tree {
        small_files: scaled(5000),
        large_size: scaled(64 * MIB),
    };
    let case = |way: &str, work| {
        let title = format!("`cp -r` {way}: 5,000 small files and 3 of 64 MiB");
        let case = Case::new(&format!("cp-{way}"), "cloud", &title, work)
            .sweeping(&[Library::Rclone], 0, &[(32, 0), (64, 0)])
            .repeats(2)
            .goal(Goal::Speed(0.9, Rivals::All));
        Case {
            defaults: Vec::new(),
            ..case
        }
    };
    vec![
        case("up", Work::Upload(tree)),
        case("down", Work::Download(tree)),
    ]
}
