//! gRPC's codes as the JSON calls give them.

use tonic::Code;
use tonic::codegen::http::StatusCode;

/// The last stands for any other.
const CODES: [(Code, StatusCode, &str); 7] = [
    (Code::Unauthenticated, StatusCode::UNAUTHORIZED, "UNAUTHENTICATED"),
    (Code::PermissionDenied, StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
    (Code::NotFound, StatusCode::NOT_FOUND, "NOT_FOUND"),
    (Code::ResourceExhausted, StatusCode::CONFLICT, "RESOURCE_EXHAUSTED"),
    (Code::FailedPrecondition, StatusCode::GONE, "FAILED_PRECONDITION"),
    (Code::InvalidArgument, StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
    (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
];

/// The HTTP status that matches, and the code's name.
pub fn http_status(status: &tonic::Status) -> (StatusCode, &'static str) {
    let [.., other] = CODES;
    let (_, http, name) = CODES.into_iter().find(|it| it.0 == status.code()).unwrap_or(other);
    (http, name)
}

pub fn code_named(name: &str) -> Option<Code> {
    CODES.iter().find(|it| it.2 == name).map(|it| it.0)
}
