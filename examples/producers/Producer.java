import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringSerializer;
import tools.jackson.databind.ObjectMapper;
import tools.jackson.databind.node.ObjectNode;

/**
 * Publishes one entry for each line of standard input, and prints its ID and position.
 *
 * <p>A line is {@code created_at}, {@code source} and {@code source_id}, separated by tabs.
 */
public final class Producer {
    private static final String CROCKFORD_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
    private static final String ACCOUNT = "acme";
    private static final ObjectMapper JSON = new ObjectMapper();

    private record Delivery(String id, Future<RecordMetadata> receipt) {}

    private Producer() {}

    /** Returns the ID that a backfill derives for the row. For an event without a row, use a new ULID or UUIDv7. */
    static String deriveId(Instant createdAt, String source, String sourceId) throws NoSuchAlgorithmException {
        MessageDigest sha256 = MessageDigest.getInstance("SHA-256");
        byte[] sourceHash = sha256.digest(source.getBytes(StandardCharsets.UTF_8));
        BigInteger suffix;
        if (sourceId.matches("0|[1-9][0-9]*") && new BigInteger(sourceId).bitLength() <= 64) {
            suffix = new BigInteger(1, sourceHash, 0, 2).shiftLeft(64).or(new BigInteger(sourceId));
        } else {
            sha256.update(sourceHash);
            suffix = new BigInteger(1, sha256.digest(sourceId.getBytes(StandardCharsets.UTF_8)), 0, 10);
        }
        // The ID has 48 bits of time and an 80-bit suffix, encoded as 26 characters of 5 bits.
        BigInteger idBits = BigInteger.valueOf(createdAt.toEpochMilli()).shiftLeft(80).or(suffix);
        StringBuilder id = new StringBuilder();
        for (int shift = 125; shift >= 0; shift -= 5) {
            id.append(CROCKFORD_ALPHABET.charAt(idBits.shiftRight(shift).intValue() & 31));
        }
        return id.toString();
    }

    private static ObjectNode buildEntry(String line) throws NoSuchAlgorithmException {
        String[] fields = line.split("\t", -1);
        if (fields.length != 3) {
            throw new IllegalArgumentException(
                    "expected 3 tab-separated fields (created_at, source, source_id), found " + fields.length);
        }
        String source = fields[1];
        String sourceId = fields[2];
        ObjectNode entry = JSON.createObjectNode()
                .put("id", deriveId(OffsetDateTime.parse(fields[0]).toInstant(), source, sourceId))
                .put("account", ACCOUNT)
                .put("type", "order.placed")
                .put("source", source.isEmpty() ? null : source)
                .put("source_id", sourceId);
        entry.putObject("subject").put("type", "order").put("id", sourceId);
        return entry;
    }

    public static void main(String[] args)
            throws IOException, NoSuchAlgorithmException, ExecutionException, InterruptedException {
        String topic = System.getenv().getOrDefault("ANNAL_TOPIC", "annal.entries.v1");
        String brokers = Objects.requireNonNull(System.getenv("ANNAL_KAFKA_BROKERS"), "ANNAL_KAFKA_BROKERS is not set");
        // Without idempotence, retries would duplicate and reorder records.
        Map<String, Object> config = Map.of("bootstrap.servers", brokers, "enable.idempotence", true);

        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
                var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            List<Delivery> deliveries = new ArrayList<>();
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                ObjectNode entry = buildEntry(line);
                var record = new ProducerRecord<>(topic, ACCOUNT, JSON.writeValueAsString(entry));
                deliveries.add(new Delivery(entry.get("id").asString(), producer.send(record)));
            }
            for (Delivery delivery : deliveries) {
                RecordMetadata receipt = delivery.receipt().get();
                System.out.println(delivery.id() + " " + topic + ":" + receipt.partition() + ":" + receipt.offset());
            }
        }
    }
}
