use std::collections::BTreeMap;
use std::path::Path;

use super::table;
use super::text::{Nodes, Text, amount};
use crate::{Demand, Error, Network};

/// Matrices × pairs: 4 GB.
const MAX_AMOUNTS: usize = 500_000_000;

/// Each pair's place in a [`Demand`].
struct Places<'a> {
    network: &'a Network,
    by_ends: Vec<Option<usize>>,
}

impl Places<'_> {
    fn of(network: &Network) -> Places<'_> {
        let nodes = network.names.len();
        let mut by_ends = vec![None; nodes * nodes];
        for (place, pair) in network.pairs.iter().enumerate() {
            by_ends[pair.from * nodes + pair.to] = Some(place);
        }
        Places { network, by_ends }
    }

    /// None for traffic that crosses no link.
    fn find(&self, from: usize, to: usize, amount: f64) -> Result<Option<usize>, String> {
        match self.by_ends[from * self.network.names.len() + to] {
            None if from != to && amount > 0.0 => Err(format!(
                "there is demand {}, and no path",
                self.network.label(from, to)
            )),
            place => Ok(place),
        }
    }

    /// A matrix to add to `held` others.
    fn new_matrix(&self, held: usize, fill: f64) -> Result<Demand, String> {
        let pairs = self.network.pairs.len();
        if (held + 1) * pairs > MAX_AMOUNTS {
            return Err(format!(
                "matrices × pairs passes the limit of {MAX_AMOUNTS}"
            ));
        }
        Ok(vec![fill; pairs])
    }
}

/// A `.hist` file: on each line, one matrix by rows.
pub(super) fn read_hist(
    path: &Path,
    network: &Network,
    history: &mut Vec<Demand>,
) -> Result<(), Error> {
    let text = Text::read(path)?;
    let places = Places::of(network);
    let nodes = network.names.len();
    let words_of = |line| {
        str::split(line, |c: char| c.is_whitespace() || c == ',' || c == ';')
            .filter(|word| !word.is_empty())
    };
    let is_title = |line| {
        let starts_with_a_word = words_of(line)
            .next()
            .is_some_and(|word| word.parse::<f64>().is_err());
        starts_with_a_word
            && words_of(line).filter(|word| amount(word).is_ok()).count() * 2 < nodes * nodes
    };
    for line in text.lines().skip_while(|line| is_title(line)) {
        let words: Vec<&str> = words_of(line).collect();
        if words.is_empty() {
            continue;
        }
        if words.len() != nodes * nodes {
            let cause = format!(
                "this line has {} values, and a matrix of {nodes} nodes has {}",
                words.len(),
                nodes * nodes
            );
            return Err(text.error_at(line, cause));
        }
        let mut matrix = places
            .new_matrix(history.len(), 0.0)
            .map_err(|cause| text.error_at(line, cause))?;
        for (at, word) in words.into_iter().enumerate() {
            let entry = amount(word)
                .and_then(|amount| Ok((places.find(at / nodes, at % nodes, amount)?, amount)));
            if let (Some(place), amount) = entry.map_err(|cause| text.error_at(word, cause))? {
                matrix[place] = amount;
            }
        }
        history.push(matrix);
    }
    Ok(())
}

/// `demands.csv`: a row for each time and pair. Times that are numbers are sorted, and any others
/// are taken in order of appearance.
pub(super) fn read_csv(path: &Path, network: &Network) -> Result<Vec<Demand>, Error> {
    let text = Text::read(path)?;
    let (places, nodes) = (Places::of(network), Nodes::of(network));
    let mut times: BTreeMap<String, usize> = BTreeMap::new();
    let mut matrices: Vec<(Option<f64>, Demand)> = Vec::new();
    let not_given = f64::NAN;
    table::read(&text, ["time", "from", "to", "demand"], 4, |row| {
        let number = row
            .cell(0)
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite());
        if matrices
            .first()
            .is_some_and(|(first, _)| first.is_some() != number.is_some())
        {
            return Err(format!(
                "the time `{}` is unlike the first row's: all are numbers, or none",
                row.cell(0)
            ));
        }
        let time = number.map_or_else(|| row.cell(0).to_owned(), |number| number.to_string());
        let at = *times.entry(time).or_insert(matrices.len());
        if at == matrices.len() {
            matrices.push((number, places.new_matrix(at, not_given)?));
        }
        let amount = amount(row.cell(3))?;
        match places.find(nodes.find(row.cell(1))?, nodes.find(row.cell(2))?, amount)? {
            Some(place) if !std::mem::replace(&mut matrices[at].1[place], amount).is_nan() => {
                Err("this pair has a demand at this time on an earlier row".into())
            }
            _ => Ok(()),
        }
    })?;
    if matrices.iter().all(|(number, _)| number.is_some()) {
        matrices.sort_by(|a, b| a.0.unwrap_or_default().total_cmp(&b.0.unwrap_or_default()));
    }
    let given = |amount: f64| if amount.is_nan() { 0.0 } else { amount };
    Ok(matrices
        .into_iter()
        .map(|(_, matrix)| matrix.into_iter().map(given).collect())
        .collect())
}
