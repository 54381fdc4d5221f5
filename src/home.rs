//! Where the state behind a handle is: in this process, or in PostgreSQL.

#[derive(Clone)]
pub(crate) enum Home<P, S> {
    /// In memory, with or without a store on disk behind it.
    Process(P),
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Postgres(S),
}

impl<P, S> Home<P, S> {
    pub(crate) fn process(&self) -> Option<&P> {
        if let Self::Process(process) = self { Some(process) } else { None }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn postgres(&self) -> Option<&S> {
        if let Self::Postgres(shared) = self { Some(shared) } else { None }
    }
}

/// The type of a [`Home`]. Without the feature, its second case cannot exist, and costs nothing.
#[cfg(feature = "postgres")]
macro_rules! home {
    ($process:ty, $shared:ident) => {
        $crate::home::Home<$process, std::sync::Arc<$crate::postgres::$shared>>
    };
}

#[cfg(not(feature = "postgres"))]
macro_rules! home {
    ($process:ty, $shared:ident) => { $crate::home::Home<$process, std::convert::Infallible> };
}

/// Evaluates the first expression for a `&Home` in this process, and the second on PostgreSQL.
macro_rules! either {
    ($home:expr, |$process:pat_param| $here:expr, |$shared:pat_param| $there:expr $(,)?) => {
        match $home {
            $crate::home::Home::Process($process) => $here,
            #[cfg(feature = "postgres")]
            $crate::home::Home::Postgres($shared) => $there,
            #[cfg(not(feature = "postgres"))]
            $crate::home::Home::Postgres(never) => match *never {},
        }
    };
}

/// What a `&Home` has in this process. On PostgreSQL, the function returns the output of the
/// future instead, which is boxed so that the futures of a queue in memory stay small.
macro_rules! in_process {
    ($home:expr, |$shared:pat_param| $future:expr $(,)?) => {
        either!($home, |process| process, |$shared| return Box::pin($future).await)
    };
}
