import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import org.apache.iotdb.isession.SessionDataSet;
import org.apache.iotdb.session.Session;
import org.apache.tsfile.enums.TSDataType;
import org.apache.tsfile.write.record.Tablet;
import org.apache.tsfile.write.schema.IMeasurementSchema;
import org.apache.tsfile.write.schema.MeasurementSchema;

/**
 * IoTDB's Java client with its default settings. Arguments: port, database, writers, rows, sensors.
 * For each line of milliseconds it writes that long, and prints the points and the time taken. For 0
 * it prints the points that are stored.
 */
public class TabletWriter {
  private static final int VARIANTS = 16;

  private final Session session;
  private final List<Tablet> tablets = new ArrayList<>();
  private long time = 1_700_000_000_000L;
  private int sent;

  TabletWriter(int port, String device, int rows, int sensors) throws Exception {
    session = new Session.Builder().host("127.0.0.1").port(port).build();
    session.open();
    List<IMeasurementSchema> schemas = new ArrayList<>();
    int[] levels = new int[sensors];
    for (int at = 0; at < sensors; at++) {
      schemas.add(new MeasurementSchema("s" + at, TSDataType.DOUBLE));
      levels[at] = 2000 + 9000 * at;
    }
    Random random = new Random(1);
    while (tablets.size() < VARIANTS) {
      Tablet tablet = new Tablet(device, schemas, rows);
      for (int row = 0; row < rows; row++) {
        tablet.addTimestamp(row, row);
        for (int at = 0; at < sensors; at++) tablet.addValue(row, at, (levels[at] += random.nextInt(11) - 5) / 100.0);
      }
      tablets.add(tablet);
    }
  }

  long writeUntil(long deadline) throws Exception {
    long points = 0;
    while (System.nanoTime() < deadline) {
      Tablet tablet = tablets.get(sent++ % VARIANTS);
      long[] times = tablet.getTimestamps();
      for (int row = 0; row < times.length; row++) times[row] = time += 1000;
      session.insertAlignedTablet(tablet, true);
      points += (long) times.length * tablet.getSchemas().size();
    }
    return points;
  }

  public static void main(String[] args) throws Exception {
    var replies = System.out;
    System.setOut(System.err);
    List<TabletWriter> writers = new ArrayList<>();
    while (writers.size() < Integer.parseInt(args[2])) {
      String device = args[1] + ".d" + writers.size();
      writers.add(new TabletWriter(Integer.parseInt(args[0]), device, Integer.parseInt(args[3]), Integer.parseInt(args[4])));
    }
    var threads = Executors.newCachedThreadPool();
    for (Scanner lines = new Scanner(System.in); lines.hasNextLong(); ) {
      long ms = lines.nextLong();
      long start = System.nanoTime();
      long points = 0;
      if (ms == 0) {
        SessionDataSet counts = writers.get(0).session.executeQueryStatement("SELECT count(*) FROM " + args[1] + ".**");
        for (var field : counts.next().getFields()) points += field.getLongV();
      } else {
        List<Callable<Long>> work = new ArrayList<>();
        for (TabletWriter writer : writers) work.add(() -> writer.writeUntil(start + ms * 1_000_000));
        for (var result : threads.invokeAll(work)) points += result.get();
      }
      replies.println("{\"points\":" + points + ",\"ns\":" + (System.nanoTime() - start) + "}");
    }
    System.exit(0);
  }
}
