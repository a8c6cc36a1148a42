//! Reads request bodies within a fixed budget of memory.
//!
//! A large body reserves all of its length before it is read, so large bodies cannot starve each
//! other half way. Small ones, which are nearly all real reviews, pay as they arrive, from a
//! budget of their own, so neither large nor stalled bodies can hold them up.

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::Refusal;
use super::clock::STALL;

/// An UPDATE holds two objects of up to 3 MiB, and they are larger as JSON.
const MAX_BODY: usize = 16 << 20;
const SMALL_BODY: usize = 256 << 10;
const SMALL_BUDGET: usize = 16 << 20;
const LARGE_BUDGET: usize = 48 << 20;

pub struct Budget {
    small: Semaphore,
    large: Semaphore,
}

/// A body, which counts against the budget until it is dropped.
pub struct Buffered<'a> {
    pub bytes: Vec<u8>,
    _share: Option<SemaphorePermit<'a>>,
}

impl Budget {
    pub fn new() -> Self {
        Self { small: Semaphore::new(SMALL_BUDGET), large: Semaphore::new(LARGE_BUDGET) }
    }

    pub async fn read_json(&self, request: Request) -> Result<Buffered<'_>, Refusal> {
        let media_type = request
            .headers()
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok()?.split(';').next());
        if !media_type
            .is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
        {
            return Err(Refusal::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the Content-Type must be application/json",
            ));
        }
        let stalled = |_| {
            Refusal::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body was not read within {STALL:?}"),
            )
        };
        timeout(STALL, self.read(request.into_body())).await.map_err(stalled)?
    }

    async fn read(&self, mut body: Body) -> Result<Buffered<'_>, Refusal> {
        let declared =
            body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let mut large = match declared {
            Some(length) if length > MAX_BODY => return Err(too_large()),
            Some(length) if length > SMALL_BODY => Some(take(&self.large, length).await?),
            _ => None,
        };
        let mut small: Option<SemaphorePermit> = None;
        let mut bytes = Vec::with_capacity(declared.unwrap_or(0));
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body broke off"))?;
            let Some(data) = frame.data_ref() else { continue };
            match bytes.len() + data.len() {
                length if length > MAX_BODY => return Err(too_large()),
                _ if large.is_some() => {}
                // Its length was not declared, so it may grow to any size.
                length if length > SMALL_BODY => {
                    (large, small) = (Some(take(&self.large, MAX_BODY).await?), None);
                }
                _ => {
                    let mut share = take(&self.small, data.len()).await?;
                    small.take().into_iter().for_each(|earlier| share.merge(earlier));
                    small = Some(share);
                }
            }
            bytes.extend_from_slice(data);
        }
        Ok(Buffered { bytes, _share: large.or(small) })
    }
}

async fn take(budget: &Semaphore, bytes: usize) -> Result<SemaphorePermit<'_>, Refusal> {
    let bytes = u32::try_from(bytes).map_err(|_| too_large())?;
    budget
        .acquire_many(bytes)
        .await
        .map_err(|_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "shutting down"))
}

fn too_large() -> Refusal {
    Refusal::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is larger than {} MiB", MAX_BODY >> 20),
    )
}
