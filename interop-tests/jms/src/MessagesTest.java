import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageNotWriteableException;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Enumeration;
import java.util.List;
import java.util.Random;
import java.util.TreeSet;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.NullAndEmptySource;
import org.junit.jupiter.params.provider.ValueSource;

/** Jakarta Messaging 3.1, chapter 3: header fields, properties and bodies. */
final class MessagesTest extends Fixture {
    @Test
    void theHeadersThatASendSetsArriveUnchanged() throws JMSException {
        Message sent = session.createMessage();
        session.createProducer(queue).send(sent, DeliveryMode.PERSISTENT, 7, 600_000);
        Message received = next(session.createConsumer(queue));
        assertTrue(received.getJMSMessageID().startsWith("ID:"));
        assertEquals(sent.getJMSMessageID(), received.getJMSMessageID());
        assertEquals(sent.getJMSTimestamp(), received.getJMSTimestamp());
        assertEquals(sent.getJMSExpiration(), received.getJMSExpiration());
        assertEquals(sent.getJMSDeliveryTime(), received.getJMSDeliveryTime());
        assertEquals(7, received.getJMSPriority());
        assertEquals(queue, received.getJMSDestination());
    }

    @Test
    void headersThatNobodySetHaveTheirDefaults() throws JMSException {
        Message received = roundTrip(session.createMessage());
        assertEquals(DeliveryMode.PERSISTENT, received.getJMSDeliveryMode());
        assertEquals(Message.DEFAULT_PRIORITY, received.getJMSPriority());
        assertEquals(0, received.getJMSExpiration());
        assertNull(received.getJMSCorrelationID());
        assertNull(received.getJMSReplyTo());
        assertNull(received.getJMSType());
        assertDelivery(1, received);
    }

    @ParameterizedTest
    @ValueSource(ints = {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT})
    void theDeliveryModeArrives(int mode) throws JMSException {
        session.createProducer(queue).send(session.createMessage(), mode, Message.DEFAULT_PRIORITY, 0);
        assertEquals(mode, next(session.createConsumer(queue)).getJMSDeliveryMode());
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 4, 9})
    void thePriorityArrives(int priority) throws JMSException {
        session.createProducer(queue).send(session.createMessage(), DeliveryMode.PERSISTENT, priority, 0);
        assertEquals(priority, next(session.createConsumer(queue)).getJMSPriority());
    }

    @Test
    void theTypeArrives() throws JMSException {
        Message sent = session.createMessage();
        sent.setJMSType("order");
        assertEquals("order", roundTrip(sent).getJMSType());
    }

    /** The last three are how this client spells AMQP's other types of id. */
    @ParameterizedTest
    @ValueSource(strings = {
        "order-17", "ID:another:1", "ID:AMQP_ULONG:17", "ID:AMQP_BINARY:00FF",
        "ID:AMQP_UUID:6ba7b810-9dad-11d1-80b4-00c04fd430c8"
    })
    void theCorrelationIdArrives(String id) throws JMSException {
        Message sent = session.createMessage();
        sent.setJMSCorrelationID(id);
        assertEquals(id, roundTrip(sent).getJMSCorrelationID());
    }

    @Test
    void aCorrelationIdOfBytesArrives() throws JMSException {
        byte[] id = {0, -1, 17};
        Message sent = session.createMessage();
        sent.setJMSCorrelationIDAsBytes(id);
        assertArrayEquals(id, roundTrip(sent).getJMSCorrelationIDAsBytes());
    }

    @Test
    void aReplyAddressKeepsItsNameAndItsKind() throws JMSException {
        var addresses = List.of(queue, topic, session.createTemporaryQueue(), session.createTemporaryTopic());
        for (Destination replyTo : addresses) {
            Message sent = session.createMessage();
            sent.setJMSReplyTo(replyTo);
            Destination received = roundTrip(sent).getJMSReplyTo();
            assertEquals(replyTo, received);
            assertEquals(replyTo.getClass(), received.getClass());
        }
    }

    @Test
    void aMessageWithoutIdOrTimestampIsDelivered() throws JMSException {
        MessageProducer producer = session.createProducer(queue);
        producer.setDisableMessageID(true);
        producer.setDisableMessageTimestamp(true);
        producer.send(session.createTextMessage("bare"));
        expectQueued("bare");
    }

    static Stream<Object> propertyValues() {
        return Stream.of(
            true, false, Byte.MIN_VALUE, Short.MIN_VALUE, 0, Integer.MIN_VALUE, 1L, Long.MAX_VALUE, 1.5f, Float.NaN,
            -Double.MIN_VALUE, "", "17", "größe 🚚", Named.of("10,000 characters", "x".repeat(10_000)));
    }

    @ParameterizedTest
    @MethodSource("propertyValues")
    void aPropertyKeepsItsTypeAndValue(Object value) throws JMSException {
        assertEquals(value, roundTrip(textWith("body", "value", value)).getObjectProperty("value"));
    }

    @Test
    void aNullPropertyReadsAsNull() throws JMSException {
        Message received = roundTrip(textWith("body", "value", null));
        assertNull(received.getObjectProperty("value"));
        assertEquals("body", text(received));
    }

    @Test
    void theApplicationsPropertiesAreExactlyThoseThatWereSent() throws JMSException {
        Message sent = session.createMessage();
        var names = new TreeSet<>(List.of("colour", "Colour", "größe", "$_"));
        IntStream.range(0, 300).forEach(number -> names.add("p" + number));
        for (String property : names) {
            sent.setStringProperty(property, property);
        }
        Message received = roundTrip(sent);
        var found = new TreeSet<String>();
        for (Enumeration<?> all = received.getPropertyNames(); all.hasMoreElements(); ) {
            String property = (String) all.nextElement();
            if (!property.startsWith("JMSX") && !property.startsWith("JMS_")) {
                assertEquals(property, received.getStringProperty(property));
                found.add(property);
            }
        }
        assertEquals(names, found);
    }

    @Test
    void aReceivedMessageCanBeChangedAndSentOn() throws JMSException {
        Message received = roundTrip(textWith("body", "hop", 1));
        assertThrows(MessageNotWriteableException.class, () -> received.setIntProperty("hop", 2));
        received.clearProperties();
        received.setIntProperty("hop", 2);
        Message again = roundTrip(received);
        assertEquals(2, again.getIntProperty("hop"));
        assertEquals("body", text(again));
    }

    @Test
    void aPlainMessageHasNoBodyType() throws JMSException {
        Message received = roundTrip(session.createMessage());
        for (Class<?> type : List.of(
            TextMessage.class, BytesMessage.class, MapMessage.class, StreamMessage.class, ObjectMessage.class)) {
            assertFalse(type.isInstance(received), type.getName());
        }
    }

    @ParameterizedTest
    @NullAndEmptySource
    @ValueSource(strings = {"freight", "größe 貨物 🚚"})
    void aTextArrives(String text) throws JMSException {
        assertEquals(text, assertInstanceOf(TextMessage.class, roundTrip(session.createTextMessage(text))).getText());
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 1, 255, 256, 5_000_000})
    void bytesArrive(int length) throws JMSException {
        byte[] body = new byte[length];
        new Random(length).nextBytes(body);
        BytesMessage sent = session.createBytesMessage();
        sent.writeBytes(body);
        BytesMessage received = assertInstanceOf(BytesMessage.class, roundTrip(sent));
        assertEquals(length, received.getBodyLength());
        byte[] read = new byte[length];
        received.readBytes(read);
        assertArrayEquals(body, read);
    }

    @Test
    void aTextOfFiveMegabytesArrives() throws JMSException {
        String text = "größe 0123456789 🚚 ".repeat(210_000);
        assertTrue(text.equals(text(roundTrip(session.createTextMessage(text)))), "the text has changed");
    }

    @Test
    void aMapKeepsEveryType() throws JMSException {
        MapMessage sent = session.createMapMessage();
        List<Object> values = bodyValues();
        for (int index = 0; index < values.size(); index++) {
            sent.setObject("v" + index, values.get(index));
        }
        sent.setBytes("bytes", new byte[] {0, -1});
        MapMessage received = assertInstanceOf(MapMessage.class, roundTrip(sent));
        for (int index = 0; index < values.size(); index++) {
            assertEquals(values.get(index), received.getObject("v" + index));
        }
        assertArrayEquals(new byte[] {0, -1}, received.getBytes("bytes"));
    }

    @Test
    void aStreamKeepsEveryTypeInOrder() throws JMSException {
        StreamMessage sent = session.createStreamMessage();
        for (Object value : bodyValues()) {
            sent.writeObject(value);
        }
        sent.writeBytes(new byte[] {0, -1});
        StreamMessage received = assertInstanceOf(StreamMessage.class, roundTrip(sent));
        for (Object value : bodyValues()) {
            assertEquals(value, received.readObject());
        }
        assertArrayEquals(new byte[] {0, -1}, (byte[]) received.readObject());
        assertThrows(MessageEOFException.class, received::readObject);
    }

    private static List<Object> bodyValues() {
        return Arrays.asList(true, (byte) -1, (short) -2, 'ß', -3, -4L, 1.5f, 2.5, "text", null);
    }

    @Test
    void anObjectArrives() throws JMSException {
        var object = new ArrayList<>(List.of(new BigDecimal("19.99"), LocalDate.of(2020, 2, 29)));
        Message received = roundTrip(session.createObjectMessage(object));
        assertEquals(object, assertInstanceOf(ObjectMessage.class, received).getObject());
    }

    @Test
    void anEmptyMapArrives() throws JMSException {
        Message received = roundTrip(session.createMapMessage());
        assertFalse(assertInstanceOf(MapMessage.class, received).getMapNames().hasMoreElements());
    }

    @Test
    void anEmptyStreamArrives() throws JMSException {
        Message received = roundTrip(session.createStreamMessage());
        assertThrows(MessageEOFException.class, assertInstanceOf(StreamMessage.class, received)::readObject);
    }

    @Test
    void aNullObjectArrives() throws JMSException {
        assertNull(assertInstanceOf(ObjectMessage.class, roundTrip(session.createObjectMessage())).getObject());
    }

    @Test
    void aRedeliveredMessageKeepsItsHeadersPropertiesAndBody() throws JMSException {
        Message sent = textWith("body", "weight", (short) 17);
        sent.setJMSType("order");
        sent.setJMSReplyTo(topic);
        session.createProducer(queue).send(sent, DeliveryMode.PERSISTENT, 7, 600_000);
        try (Connection first = connect()) {
            next(first.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue));
        }
        Message again = expect(session.createConsumer(queue), "body");
        assertDelivery(2, again);
        assertEquals(sent.getJMSMessageID(), again.getJMSMessageID());
        assertEquals(sent.getJMSExpiration(), again.getJMSExpiration());
        assertEquals(DeliveryMode.PERSISTENT, again.getJMSDeliveryMode());
        assertEquals(7, again.getJMSPriority());
        assertEquals("order", again.getJMSType());
        assertEquals(topic, again.getJMSReplyTo());
        assertEquals((short) 17, again.getObjectProperty("weight"));
    }
}
