//! What a launch executed. An instruction counts once for each subgroup that executes it.

/// The kinds of instruction that are counted apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Matrix multiply-adds.
    Matrix,
    /// Conversions between number formats.
    Conversion,
    /// Other per-lane arithmetic, logic and moves.
    Vector,
    /// Scalar-unit instructions, argument loads and branches.
    Scalar,
    /// Moves between lanes.
    CrossLane,
    /// Accesses to shared memory.
    Shared,
    /// Accesses to global and scratch memory.
    Global,
    /// Barriers, waits, fences and padding.
    Wait,
}

impl Class {
    /// Every class, in the order of reports.
    pub const ALL: [Class; 8] = [
        Class::Matrix,
        Class::Conversion,
        Class::Vector,
        Class::Scalar,
        Class::CrossLane,
        Class::Shared,
        Class::Global,
        Class::Wait,
    ];

    /// The class's name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Class::Matrix => "matrix",
            Class::Conversion => "conversion",
            Class::Vector => "vector",
            Class::Scalar => "scalar",
            Class::CrossLane => "cross_lane",
            Class::Shared => "shared",
            Class::Global => "global",
            Class::Wait => "wait",
        }
    }
}

/// Totals over a whole launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    instructions: [u64; Class::ALL.len()],
    /// Of the vector instructions, PTX's `mov`s. The driver's compiler removes most of them.
    pub moves: u64,
    /// Bytes that active lanes read from global memory.
    pub global_read_bytes: u64,
    /// Bytes that active lanes wrote to global memory.
    pub global_written_bytes: u64,
}

impl Counts {
    /// Records one executed instruction.
    #[inline]
    pub fn record(&mut self, class: Class) {
        self.instructions[class as usize] += 1;
    }

    /// Executed instructions of one class.
    pub fn of(&self, class: Class) -> u64 {
        self.instructions[class as usize]
    }

    /// Executed instructions of all classes.
    pub fn total(&self) -> u64 {
        self.instructions.iter().sum()
    }
}
