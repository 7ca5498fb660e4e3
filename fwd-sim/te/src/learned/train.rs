use candle_core::{D, DType, Device, Tensor, Var};
use candle_nn::{AdamW, Linear, Optimizer, ParamsAdamW};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::{Model, features, layer_shapes};
use crate::lp::optima;
use crate::statistics::{shares, variances};
use crate::{Demand, Error, Network, Progress, Solver, Training, Tuning};

const ALPHAS: [f64; 3] = [0.01, 0.03, 0.1];
const DEFAULT_EPOCHS: u32 = 8;
const MAX_EPOCHS: u32 = 100_000;
const BATCH: usize = 64;
/// With a plain mean, the network trades rare bursts for small gains on common matrices.
const TAIL_POWER: f64 = 6.0;
const LEARNING_RATE: f64 = 1e-3;
const WEIGHT_DECAY: f64 = 0.1;
/// About 3 GB with gradients and the optimiser's state.
const MAX_PARAMETERS: usize = 100_000_000;
/// Keeps a logarithm finite for a matrix of zeros, or where no pair varies.
const TINY: f64 = 1e-9;

/// The loss, in operations that have gradients: the logarithm of the power mean of μ ÷ the
/// optimum, plus α ln(Σ σ × the pair's largest share).
///
/// Pairs have different numbers of paths, so shares are laid out in slots: as many for each pair
/// as the most that any has.
struct Loss {
    pairs: usize,
    path_of_slot: Tensor,
    /// Added to scores, so that a slot without a path gets no share.
    empty_slots: Tensor,
    slot_of_hop: Tensor,
    link_of_hop: Tensor,
    /// As parts of the largest, so that any unit fits single precision.
    capacities: Tensor,
    largest_capacity: f64,
    deviations: Tensor,
}

impl Loss {
    fn new(network: &Network, history: &[Demand]) -> candle_core::Result<Loss> {
        let width = network
            .pairs
            .iter()
            .map(|pair| pair.paths.len())
            .max()
            .unwrap_or(1);
        let slots = network.pairs.iter().flat_map(|pair| {
            (pair.paths.start..)
                .take(width)
                .map(|path| pair.paths.contains(&path).then_some(path))
        });
        let hops = (0_u32..).zip(slots.clone()).flat_map(|(slot, path)| {
            let links = path.into_iter().flat_map(|path| &network.paths[path].links);
            links.map(move |&link| (slot, link as u32))
        });
        let largest_capacity = network.capacities.iter().copied().fold(0.0, f64::max);
        let deviations = shares(variances(history).into_iter().map(f64::sqrt));
        let cpu = &Device::Cpu;
        Ok(Loss {
            pairs: network.pairs.len(),
            path_of_slot: Tensor::from_iter(
                slots.clone().map(|path| path.unwrap_or(0) as u32),
                cpu,
            )?,
            empty_slots: Tensor::from_iter(slots.map(|path| path.map_or(-1e9_f32, |_| 0.0)), cpu)?,
            slot_of_hop: Tensor::from_iter(hops.clone().map(|(slot, _)| slot), cpu)?,
            link_of_hop: Tensor::from_iter(hops.map(|(_, link)| link), cpu)?,
            capacities: Tensor::from_iter(
                network
                    .capacities
                    .iter()
                    .map(|c| (c / largest_capacity) as f32),
                cpu,
            )?,
            largest_capacity,
            deviations: Tensor::from_iter(deviations.iter().map(|&share| share as f32), cpu)?,
        })
    }

    /// Of a batch of scores, each with the matrix that followed and its optimum.
    fn of<'a>(
        &self,
        scores: &Tensor,
        next: impl Iterator<Item = (&'a Demand, f64)>,
        alpha: f64,
    ) -> candle_core::Result<Tensor> {
        let rows = scores.dim(0)?;
        let amounts = next.flat_map(|(matrix, optimum)| {
            let unit = (optimum * self.largest_capacity).max(f64::MIN_POSITIVE);
            matrix.iter().map(move |amount| (amount / unit) as f32)
        });
        let amounts = Tensor::from_iter(amounts, &Device::Cpu)?.reshape((rows, self.pairs, 1))?;
        let slots = scores
            .index_select(&self.path_of_slot, 1)?
            .broadcast_add(&self.empty_slots)?;
        let splits = candle_nn::ops::softmax(&slots.reshape((rows, self.pairs, ()))?, D::Minus1)?;
        let hops = splits
            .broadcast_mul(&amounts)?
            .flatten_from(1)?
            .index_select(&self.slot_of_hop, 1)?;
        let no_load = Tensor::zeros((rows, self.capacities.dim(0)?), DType::F32, &Device::Cpu)?;
        let loads = no_load.index_add(&self.link_of_hop, &hops, 1)?;
        let ratios = loads.broadcast_div(&self.capacities)?.max(1)?;
        let exposure = splits.max(2)?.broadcast_mul(&self.deviations)?.sum(1)?;
        let tail = ((ratios + TINY)?.powf(TAIL_POWER)?.mean_all()? + TINY)?.log()? / TAIL_POWER;
        tail? + ((exposure + TINY)?.log()?.mean_all()? * alpha)?
    }
}

/// He's initialisation, with a last layer of zeros so that training starts from the even split.
/// candle's own generator cannot be seeded on the CPU.
fn initial_parameters(network: &Network, random: &mut Pcg64) -> candle_core::Result<Vec<[Var; 2]>> {
    let layers = layer_shapes(network)
        .enumerate()
        .map(|(index, (inputs, outputs))| {
            let bound = if index < super::HIDDEN_LAYERS {
                (6.0 / inputs as f32).sqrt()
            } else {
                0.0
            };
            let weights = (0..inputs * outputs).map(|_| bound * random.random_range(-1.0..1.0_f32));
            let weights = Var::from_vec(weights.collect(), (outputs, inputs), &Device::Cpu)?;
            Ok([weights, Var::zeros(outputs, DType::F32, &Device::Cpu)?])
        });
    layers.collect()
}

/// Trains on the matrices before the validation split, once for each alpha, and keeps the epoch
/// that does best on that split.
pub(crate) fn train(
    training: &Training<'_>,
    fixed: Tuning,
    seed: u64,
    progress: &dyn Progress,
) -> Result<Model, Error> {
    let Training {
        network,
        history,
        split,
        ..
    } = *training;
    let epochs = fixed.epochs.unwrap_or(DEFAULT_EPOCHS);
    if !(1..=MAX_EPOCHS).contains(&epochs) {
        return Err(Error::Input(format!(
            "epochs must be from 1 to {MAX_EPOCHS}"
        )));
    }
    let size: usize = layer_shapes(network)
        .map(|(inputs, outputs)| inputs * outputs)
        .sum();
    if size > MAX_PARAMETERS {
        let cause = format!(
            "`learned` would need {size} parameters here, and the limit is {MAX_PARAMETERS}"
        );
        return Err(Error::Input(cause));
    }
    let alphas = fixed.alpha.map_or(ALPHAS.to_vec(), |alpha| vec![alpha]);
    let loss = Loss::new(network, &history[..split])?;
    let optima = optima(network, &history[..split], progress)?;
    let fingerprint = network.fingerprint();
    let steps = (split - 1).div_ceil(BATCH) * epochs as usize;
    progress.start("training learned", alphas.len() * steps);

    let mut best: Option<(f64, Model)> = None;
    for alpha in alphas {
        let mut random = Pcg64::seed_from_u64(seed);
        let parameters = initial_parameters(network, &mut random)?;
        let settings = ParamsAdamW {
            weight_decay: WEIGHT_DECAY,
            ..ParamsAdamW::default()
        };
        let mut optimiser = AdamW::new(parameters.concat(), settings)?;
        let layer = |[weights, bias]: &[Var; 2]| {
            Linear::new(weights.as_tensor().clone(), Some(bias.as_tensor().clone()))
        };
        let mut model = Model {
            layers: parameters.iter().map(layer).collect(),
            fingerprint: fingerprint.clone(),
            tuning: Tuning {
                alpha: Some(alpha),
                ..Tuning::default()
            },
        };
        let mut order: Vec<usize> = (1..split).collect();
        let mut steps_left = steps;
        for epoch in 1..=epochs {
            order.shuffle(&mut random);
            for batch in order.chunks(BATCH) {
                let scores = model.scores(&features(batch.iter().map(|&at| &history[..at]))?)?;
                optimiser.set_learning_rate(LEARNING_RATE * steps_left as f64 / steps as f64);
                optimiser.backward_step(&loss.of(
                    &scores,
                    batch.iter().map(|&at| (&history[at], optima[at])),
                    alpha,
                )?)?;
                steps_left -= 1;
                progress.step();
            }
            let pasts = training.validation_pasts().into_iter();
            let score = training.score(Solver::Learned, &model.plans(network, pasts)?);
            model.tuning.epochs = Some(epoch);
            if score < best.as_ref().map_or(f64::INFINITY, |best| best.0) {
                best = Some((score, model.frozen()?));
            }
        }
    }
    best.map(|(_, model)| model)
        .ok_or_else(|| candle_core::Error::msg("training diverged").into())
}

impl Model {
    /// A copy that further training does not change.
    fn frozen(&self) -> candle_core::Result<Model> {
        let copy = |tensor: &Tensor| tensor.detach().copy();
        let layers = self.layers.iter().map(|layer| {
            Ok(Linear::new(
                copy(layer.weight())?,
                layer.bias().map(copy).transpose()?,
            ))
        });
        Ok(Model {
            layers: layers.collect::<candle_core::Result<_>>()?,
            ..self.clone()
        })
    }
}
