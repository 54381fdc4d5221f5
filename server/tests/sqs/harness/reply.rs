//! A reply in either protocol. Reading one checks its envelope, status and headers.

use serde_json::{Value, json};

use super::http::Response;
use super::{Protocol, query, text};

pub const INVALID: &str = "InvalidParameterValue";
pub const MISSING: &str = "MissingParameter";
pub const NO_QUEUE: &str = "AWS.SimpleQueueService.NonExistentQueue";

#[must_use = "say whether it should have succeeded"]
#[derive(Debug)]
pub enum Reply {
    Output(Value),
    /// With the code that SDKs report.
    Refusal {
        code: String,
        message: String,
    },
}

impl Reply {
    pub(super) fn read(protocol: Protocol, action: &str, response: Response) -> Self {
        let request_id = &response.headers["x-amzn-requestid"];
        assert_eq!(request_id.len(), 36);
        let content_type = &response.headers["content-type"];
        let tree = if protocol == Protocol::Json {
            assert_eq!(content_type, "application/x-amz-json-1.0");
            response.body.parse().unwrap()
        } else {
            assert!(content_type.starts_with("text/xml"), "{content_type}");
            query::read(action, &response.body)
        };
        match (response.status, protocol) {
            (200, Protocol::Json) => Self::Output(tree),
            (200, Protocol::Query) => {
                let root = &tree[format!("{action}Response")];
                assert_eq!(root["ResponseMetadata"]["RequestId"], *request_id);
                Self::Output(root.get(format!("{action}Result")).cloned().unwrap_or(json!({})))
            }
            _ => Self::read_refusal(protocol, &response, &tree),
        }
    }

    fn read_refusal(protocol: Protocol, response: &Response, tree: &Value) -> Self {
        let (code, message) = if protocol == Protocol::Json {
            let code = response.headers["x-amzn-query-error"].strip_suffix(";Sender");
            let code = code.unwrap_or_else(|| panic!("the server failed: {response:?}"));
            assert_eq!(tree["__type"], json_type(code));
            (code, &tree["message"])
        } else {
            let (root, error) = (&tree["ErrorResponse"], &tree["ErrorResponse"]["Error"]);
            assert_eq!(root["RequestId"], response.headers["x-amzn-requestid"]);
            assert_eq!((&error["Type"], &error["Detail"]), (&json!("Sender"), &json!({})));
            (text(&error["Code"]), &error["Message"])
        };
        assert_eq!(response.status, status(code), "the status of {code}");
        Self::Refusal { code: code.to_owned(), message: text(message).to_owned() }
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        match self {
            Self::Output(output) => output,
            refusal => panic!("expected success, got {refusal:?}"),
        }
    }

    /// The message must have `words` in it.
    #[track_caller]
    pub fn refused(self, expected_code: &str, words: &str) {
        match self {
            Self::Refusal { code, message } if code == expected_code && message.contains(words) => {
            }
            other => panic!("expected {expected_code} with {words:?}, got {other:?}"),
        }
    }
}

fn json_type(code: &str) -> String {
    let (common, sqs) = ("com.amazon.coral.service#", "com.amazonaws.sqs#");
    match code {
        INVALID => format!("{common}InvalidParameterValueException"),
        MISSING => format!("{common}MissingRequiredParameterException"),
        "InvalidAction" => format!("{common}InvalidActionException"),
        NO_QUEUE => format!("{sqs}QueueDoesNotExist"),
        "QueueAlreadyExists" => format!("{sqs}QueueNameExists"),
        _ => format!("{sqs}{}", code.trim_start_matches("AWS.SimpleQueueService.")),
    }
}

fn status(code: &str) -> u16 {
    match code {
        "AWS.SimpleQueueService.PurgeQueueInProgress" | "OverLimit" => 403,
        "ReceiptHandleIsInvalid" | "ResourceNotFoundException" => 404,
        _ => 400,
    }
}
