//! The JMS header fields, and the properties that stand in for headers.

use std::time::Duration;

use crossdock_message::*;

use crate::fixture::*;

#[test]
fn a_bare_message_has_the_brokers_defaults() {
    let annotations = Annotations {
        identity: Identity { origin: 7, sequence: 8 },
        received_at: Timestamp::from_millis(1234),
        ..Annotations::default()
    };
    let defaults = [
        "JMSDeliveryMode = 'NON_PERSISTENT'",
        "JMSPriority = 4",
        "JMSMessageID = '0000000000000007-8'",
        "JMSTimestamp = 1234",
        "JMSExpiration = 0",
        "NOT JMSRedelivered",
        "JMSXDeliveryCount = 1",
        "JMSType IS NULL",
        "JMSCorrelationID IS NULL",
        "JMSXUserID IS NULL",
        "JMSXAppID IS NULL",
        "priority IS NULL",
        "jmspriority IS NULL",
    ];
    assert_all(Some(true), &message(annotations, Properties::default()), &defaults);
}

#[test]
fn what_the_producer_sent_has_a_jms_name_and_a_header_name() {
    let mut annotations = Annotations {
        persistent: true,
        priority: Some(8),
        received_at: Timestamp::from_secs(1),
        ..Annotations::default()
    };
    annotations.extras_mut().time_to_live = Some(Duration::from_secs(5));
    let properties = Properties {
        content_type: Some("text/plain".into()),
        content_encoding: Some("gzip".into()),
        message_id: Some("m-1".into()),
        correlation_id: Some("c-2".into()),
        reply_to: Some("answers".into()),
        message_type: Some("box".into()),
        user_id: Some("ann".into()),
        app_id: Some("shop".into()),
        timestamp: Some(Timestamp::from_secs(9)),
        headers: Table::new(),
    };
    let sent = [
        "JMSDeliveryMode = 'PERSISTENT' AND JMSExpiration = 6000",
        "JMSPriority * 2 - 1 = 15 AND priority = 8",
        "JMSTimestamp = 9000 AND timestamp = 9",
        "JMSType = 'box' AND type = 'box'",
        r#"JMSMessageID = 'm-1' AND "message-id" = 'm-1' AND "amqp-message-id" = 'm-1'"#,
        r#"JMSCorrelationID = 'c-2' AND "correlation-id" = 'c-2'"#,
        r#"JMSXUserID = 'ann' AND "user-id" = 'ann'"#,
        r#"JMSXAppID = 'shop' AND "app-id" = 'shop'"#,
        r#""content-type" LIKE 'text/%' AND "content-encoding" = 'gzip' AND "reply-to" = 'answers'"#,
    ];
    assert_all(Some(true), &message(annotations, properties), &sent);
}

#[test]
fn a_header_hides_the_property_of_its_name_but_never_a_jms_field() {
    let headers = [("type", "header"), ("JMSType", "header")].into_iter().collect();
    let properties = Properties { message_type: Some("property".into()), headers, ..Properties::default() };
    assert!(selects("type = 'header' AND JMSType = 'property'", &message(Annotations::default(), properties)));
}

#[test]
fn a_timestamp_means_the_same_in_seconds_and_in_milliseconds() {
    for written in [1_700_000_000, 1_700_000_000_000] {
        let properties = Properties { timestamp: Some(Timestamp::from_secs(written)), ..Properties::default() };
        assert!(selects("JMSTimestamp = 1700000000000", &message(Annotations::default(), properties)), "{written}");
    }
}

#[test]
fn the_delivery_count_includes_the_coming_attempt() {
    let message = with_headers([]);
    let mut probe = Probe::new(&message);
    (probe.attempts, probe.redelivered) = (2, true);
    assert!(Selector::parse("JMSRedelivered AND JMSXDeliveryCount = 3").unwrap().matches(&probe));
}

#[test]
fn properties_are_not_decoded_unless_an_identifier_needs_them() {
    #[derive(Debug)]
    struct Undecodable;

    impl Format for Undecodable {
        fn tag(&self) -> FormatTag {
            FormatTag(201)
        }

        fn decode(&self, _: &[u8]) -> Properties {
            panic!("the selector decoded the properties")
        }
    }

    let message = Message::new(Annotations::default(), &Undecodable, b"", b"");
    assert!(selects("JMSDeliveryMode <> 'PERSISTENT' AND JMSPriority = 4 OR colour = 'red'", &message));
}
