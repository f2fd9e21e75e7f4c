import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Jakarta Messaging 3.1, section 3.8: message selection. */
final class SelectorsTest extends Fixture {
    private Message sample() throws JMSException {
        Message message = session.createTextMessage("sample");
        message.setJMSType("order");
        message.setJMSCorrelationID("order-17");
        message.setStringProperty("colour", "red");
        message.setStringProperty("owner", "O'Hara");
        message.setStringProperty("code", "a_1");
        message.setStringProperty("digits", "17");
        message.setStringProperty("JMSXGroupID", "pallet");
        message.setBooleanProperty("urgent", true);
        message.setByteProperty("tiny", (byte) -1);
        message.setShortProperty("small", (short) 300);
        message.setIntProperty("weight", 2500);
        message.setLongProperty("large", 5_000_000_000L);
        message.setFloatProperty("ratio", 1.5f);
        message.setDoubleProperty("price", 19.25);
        return message;
    }

    /** The marker always passes, so whatever comes first shows the verdict without a wait. */
    private boolean selects(String selector) throws JMSException {
        MessageConsumer consumer = session.createConsumer(queue, "(" + selector + ") OR marker = TRUE");
        MessageProducer producer = session.createProducer(queue);
        producer.setPriority(7);
        producer.send(sample());
        producer.send(textWith("marker", "marker", true));
        return text(next(consumer)).equals("sample");
    }

    @ParameterizedTest
    @ValueSource(strings = {
        "colour = 'red'", "colour <> 'blue'", "owner = 'O''Hara'", "urgent", "urgent = TRUE",
        "tiny = -1 AND small = 300 AND large = 5000000000", "ratio = 1.5 AND price > 19", "weight = 2.5E3",
        "weight * 2 + 1 > 5000", "-weight < 0", "weight / 2 = 1250", "weight BETWEEN 2500 AND 2600",
        "weight NOT BETWEEN 1 AND 9", "colour IN ('red', 'green')", "colour NOT IN ('blue')", "colour LIKE 'r_d'",
        "owner LIKE '%Ha%'", "code LIKE 'a!_%' ESCAPE '!'", "absent IS NULL", "colour IS NOT NULL",
        "absent = 1 OR urgent", "NOT (absent = 1 AND weight = 0)", "urgent OR weight = 0 AND weight = 1",
        "colour like 'r%' and not (weight < 5)"
    })
    void aTrueConditionOnPropertiesSelects(String selector) throws JMSException {
        assertTrue(selects(selector));
    }

    @ParameterizedTest
    @ValueSource(strings = {
        "JMSType = 'order'", "JMSCorrelationID = 'order-17'", "JMSPriority = 7", "JMSDeliveryMode = 'PERSISTENT'",
        "JMSMessageID LIKE 'ID:%'", "JMSTimestamp > 1500000000000", "JMSXGroupID = 'pallet'"
    })
    void aTrueConditionOnHeadersSelects(String selector) throws JMSException {
        assertTrue(selects(selector));
    }

    @ParameterizedTest
    @ValueSource(strings = {
        "colour = 'RED'", "Colour = 'red'", "NOT urgent", "weight > 2500", "colour IN ('blue')", "colour LIKE 'r_'",
        "colour LIKE 'r!_d' ESCAPE '!'", "colour IS NULL", "absent = 1", "NOT (absent = 1)", "absent + 1 > 0",
        "absent NOT IN ('a')", "absent NOT LIKE 'a'", "digits = 17", "weight = '2500'", "JMSType = 'invoice'",
        "JMSPriority = 4", "JMSDeliveryMode = 'NON_PERSISTENT'"
    })
    void aFalseOrUnknownConditionDoesNotSelect(String selector) throws JMSException {
        assertFalse(selects(selector));
    }

    @Test
    void aMessageCanBeSelectedByItsId() throws JMSException {
        send(queue, "other");
        Message wanted = session.createTextMessage("wanted");
        send(queue, wanted);
        expectOnly(session.createConsumer(queue, "JMSMessageID = '" + wanted.getJMSMessageID() + "'"), "wanted");
    }

    @Test
    void aReplyCanBeSelectedByItsRequestsId() throws JMSException {
        String id = roundTrip(session.createMessage()).getJMSMessageID();
        Message reply = session.createTextMessage("reply");
        reply.setJMSCorrelationID(id);
        send(queue, "other");
        send(queue, reply);
        expectOnly(session.createConsumer(queue, "JMSCorrelationID = '" + id + "'"), "reply");
    }

    @Test
    void anEmptySelectorSelectsEverything() throws JMSException {
        send(queue, "any");
        expect(session.createConsumer(queue, ""), "any");
    }

    @Test
    void whatIsNotSelectedStaysOnTheQueueInOrder() throws JMSException {
        for (int number = 0; number < 6; number++) {
            send(queue, textWith("m" + number, "odd", number % 2 == 1));
        }
        expectOnly(session.createConsumer(queue, "odd"), "m1", "m3", "m5");
        expectQueued("m0", "m2", "m4");
    }

    @Test
    void eachSubscriberHasItsOwnSelector() throws JMSException {
        MessageConsumer red = session.createConsumer(topic, "colour = 'red'");
        MessageConsumer blue = session.createConsumer(topic, "colour = 'blue'");
        for (String colour : List.of("red", "green", "blue")) {
            send(topic, textWith(colour, "colour", colour));
        }
        expectOnly(red, "red");
        expectOnly(blue, "blue");
    }

    @ParameterizedTest
    @ValueSource(strings = {"colour = ", "colour = 'red", "weight BETWEEN 1"})
    void anInvalidSelectorIsRefused(String selector) {
        assertThrows(InvalidSelectorException.class, () -> session.createConsumer(queue, selector));
    }

    @Test
    void theBrokerItselfRefusesAnInvalidSelectorAndTheSessionGoesOn() throws JMSException {
        Session unchecked = connect("jms.validateSelector=false").createSession();
        assertThrows(JMSException.class, () -> unchecked.createConsumer(queue, "colour = "));
        send(unchecked, queue, "after");
        expectQueued("after");
    }
}
