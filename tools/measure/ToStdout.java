import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.FileReader;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Properties;

/** Debezium's embedded engine, set up by a properties file. It prints each message, and flushes once a batch. */
public class ToStdout {
    private static final OutputStream OUT = new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16);

    public static void main(String[] words) throws IOException {
        var settings = new Properties();
        settings.load(new FileReader(words[0]));
        var engine = DebeziumEngine.create(JsonByteArray.class).using(settings).notifying(ToStdout::print).build();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> close(engine)));
        engine.run();
    }

    private static void print(
            List<ChangeEvent<byte[], byte[]>> batch, DebeziumEngine.RecordCommitter<ChangeEvent<byte[], byte[]>> committer)
            throws InterruptedException {
        try {
            for (var event : batch) {
                OUT.write(event.value());
                OUT.write('\n');
            }
            OUT.flush();
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
        // A later offset stands for all before it.
        if (!batch.isEmpty()) {
            committer.markProcessed(batch.get(batch.size() - 1));
        }
        committer.markBatchFinished();
    }

    private static void close(DebeziumEngine<?> engine) {
        try {
            engine.close();
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
    }
}
