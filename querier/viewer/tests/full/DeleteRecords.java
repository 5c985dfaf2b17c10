// Deletes the records of partition 0 before an offset, as Kafka's retention would. Arguments: BROKERS TOPIC OFFSET

import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.TopicPartition;

void main(String[] arguments) throws Exception {
    try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", arguments[0]))) {
        var partition = new TopicPartition(arguments[1], 0);
        var recordsToDelete = RecordsToDelete.beforeOffset(Long.parseLong(arguments[2]));
        admin.deleteRecords(Map.of(partition, recordsToDelete)).all().get();
    }
}
