//! Text stays text, in either protocol and from one to the other.

use laneq_server::Server;
use serde_json::json;

use crate::client::Request;
use crate::servers::Embedded;

/// Each with the way that XML must spell it.
const TEXTS: [(&str, &str); 6] = [
    ("a\r\nb\r\t <&> 🚦 ", "a&#xD;\nb&#xD;\t &lt;&amp;&gt; 🚦 "),
    ("</Body><Body>forged", "&lt;/Body&gt;&lt;Body&gt;forged"),
    ("<![CDATA[x]]><!--", "&lt;![CDATA[x]]&gt;&lt;!--"),
    ("&#13;&#xD;&amp;", "&amp;#13;&amp;#xD;&amp;amp;"),
    (r#"","Body":"\u0041\"#, r"&quot;,&quot;Body&quot;:&quot;\u0041\"),
    ("a+b%20&Action=DeleteQueue\u{85}\u{2028}", "a+b%20&amp;Action=DeleteQueue\u{85}\u{2028}"),
];

#[test]
fn a_body_comes_back_as_it_was_sent() {
    let server = Embedded::start(Server::new());
    let receive = || Request::get("/q?Action=ReceiveMessage");
    for (text, in_xml) in TEXTS {
        let query = [("Action", "SendMessage"), ("QueueUrl", "q"), ("MessageBody", text)];
        for send in [Request::send("q", text), Request::query(&query)] {
            (0..3).for_each(|_| _ = send.to(server.address).ok());

            let json = Request::receive("q", 0).to(server.address).json();
            assert_eq!(json["Messages"][0]["Body"], text);
            let xml = receive().to(server.address);
            assert!(xml.ok().contains(&format!("<Body>{in_xml}</Body>")), "{}", xml.body);
            assert_eq!(xml.headers["x-content-type-options"], "nosniff");
            let tree = receive().header("accept", "application/json").to(server.address).json();
            let result = &tree["ReceiveMessageResponse"]["ReceiveMessageResult"];
            assert_eq!(result["Message"][0]["Body"], text);
        }
    }
}

#[test]
fn a_users_key_is_never_an_elements_name() {
    let server = Embedded::start(Server::new());
    let tags = json!({ "QueueUrl": "q", "Tags": { "Messages": "a", "a b": "c" } });
    Request::json("TagQueue", tags).to(server.address).ok();
    let xml = Request::get("/q?Action=ListQueueTags").to(server.address);
    let tags = "<Tag><Key>Messages</Key><Value>a</Value></Tag><Tag><Key>a b</Key><Value>c</Value>";
    assert!(xml.ok().contains(tags), "{}", xml.body);
}

#[test]
fn a_refusal_quotes_a_request_as_text() {
    let server = Embedded::start(Server::new());
    let reply = Request::query(&[("Action", "<script>\0\r\nx-forged: 1")]).to(server.address);
    assert_eq!(reply.refusal(), (400, "InvalidAction"));
    assert!(reply.body.contains(r"&lt;script&gt;\0\r\nx-forged"), "{}", reply.body);
}
