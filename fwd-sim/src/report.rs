//! `fwd-sim report`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use glbd_report::Folder;
use glbd_scenario::Results;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::outcome::{Ending, Failure, Outcome};
use crate::output;
use crate::sweep::{self, Manifest};

/// There is at least one folder.
pub(crate) fn run(folders: &[PathBuf], json: bool) -> Outcome {
    let manifest_path = folders[0].join(Manifest::FILE);
    if manifest_path.exists() || folders.len() > 1 {
        let manifest: Manifest = read(&manifest_path)?;
        for folder in &folders[1..] {
            if read::<Manifest>(&folder.join(Manifest::FILE))? != manifest {
                let (first, other) = (folders[0].display(), folder.display());
                return Err(Failure::BadInput(format!(
                    "{first} and {other} hold different sweeps"
                )));
            }
        }
        return sweep::report(&manifest, folders, json);
    }
    let results: Results = read(&folders[0].join(Folder::RESULTS))?;
    let folder = Folder::create(&folders[0])?;
    let written = folder.write_views(&results);
    output::show(json, &results, glbd_report::table)?;
    output::announce(&folder, written)?;
    Ok(Ending::Complete.unless_unfinished(results.finished()))
}

/// Looks at the format first, since a later one may not parse.
fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }

    match parse::<Header>(path)?.format {
        Results::FORMAT => parse(path),
        format => Err(Failure::BadInput(format!(
            "{}: format {format} needs a later fwd-sim",
            path.display()
        ))),
    }
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    let bad = |cause: String| Failure::BadInput(format!("{}: {cause}", path.display()));
    let file = File::open(path)
        .map_err(|error| bad(format!("{error}; `report` takes a folder that --out wrote")))?;
    serde_json::from_reader(BufReader::new(file)).map_err(|error| bad(error.to_string()))
}
