import java.io.File;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import org.apache.tsfile.enums.TSDataType;
import org.apache.tsfile.file.metadata.ChunkMetadata;
import org.apache.tsfile.file.metadata.IDeviceID;
import org.apache.tsfile.file.metadata.enums.CompressionType;
import org.apache.tsfile.file.metadata.enums.TSEncoding;
import org.apache.tsfile.read.TsFileSequenceReader;
import org.apache.tsfile.read.common.Chunk;
import org.apache.tsfile.read.common.Path;
import org.apache.tsfile.read.common.block.TsBlock;
import org.apache.tsfile.read.reader.chunk.AlignedChunkReader;
import org.apache.tsfile.write.TsFileWriter;
import org.apache.tsfile.write.record.Tablet;
import org.apache.tsfile.write.schema.IMeasurementSchema;
import org.apache.tsfile.write.schema.MeasurementSchema;

/**
 * Writes and reads the aligned devices on standard input (little-endian columns, times first), and
 * prints the file's size and the least processor time of this thread, in seconds, for each.
 * Arguments: file, rounds, devices, rows, then the columns' types.
 */
class Bench {
  public static void main(String[] args) throws Exception {
    File file = new File(args[0]);
    int rounds = Integer.parseInt(args[1]);
    int rows = Integer.parseInt(args[3]);
    List<IMeasurementSchema> columns = new ArrayList<>();
    for (int at = 4; at < args.length; at++) {
      TSDataType type = TSDataType.valueOf(args[at]);
      TSEncoding encoding =
          switch (type) {
            case BOOLEAN -> TSEncoding.RLE;
            case FLOAT, DOUBLE -> TSEncoding.GORILLA;
            default -> TSEncoding.TS_2DIFF;
          };
      columns.add(new MeasurementSchema("s" + columns.size(), type, encoding, CompressionType.LZ4));
    }
    ByteBuffer input = ByteBuffer.wrap(System.in.readAllBytes()).order(ByteOrder.LITTLE_ENDIAN);
    List<Tablet> tablets = new ArrayList<>();
    while (tablets.size() < Integer.parseInt(args[2])) {
      tablets.add(fill(new Tablet("root.plant.d" + tablets.size(), columns, rows), input));
    }
    long points = (long) tablets.size() * rows * columns.size();
    double encode = fastest(rounds, () -> write(file, tablets));
    double decode = fastest(rounds, () -> read(file, points));
    System.out.println(file.length() + " " + encode + " " + decode);
  }

  private static Tablet fill(Tablet tablet, ByteBuffer input) {
    int rows = tablet.getMaxRowNumber();
    for (int row = 0; row < rows; row++) tablet.addTimestamp(row, input.getLong());
    for (int column = 0; column < tablet.getSchemas().size(); column++) {
      for (int row = 0; row < rows; row++) {
        switch (tablet.getSchemas().get(column).getType()) {
          case BOOLEAN -> tablet.addValue(row, column, input.get() == 1);
          case INT32 -> tablet.addValue(row, column, input.getInt());
          case INT64 -> tablet.addValue(row, column, input.getLong());
          case FLOAT -> tablet.addValue(row, column, input.getFloat());
          default -> tablet.addValue(row, column, input.getDouble());
        }
      }
    }
    return tablet;
  }

  private static double fastest(int rounds, Callable<Void> work) throws Exception {
    var threads = ManagementFactory.getThreadMXBean();
    long least = Long.MAX_VALUE;
    for (int round = 0; round < rounds; round++) {
      long start = threads.getCurrentThreadCpuTime();
      work.call();
      least = Math.min(least, threads.getCurrentThreadCpuTime() - start);
    }
    return least / 1e9;
  }

  private static Void write(File file, List<Tablet> tablets) throws Exception {
    file.delete();
    try (TsFileWriter writer = new TsFileWriter(file)) {
      for (Tablet tablet : tablets) {
        writer.registerAlignedTimeseries(new Path(tablet.getDeviceId()), tablet.getSchemas());
        writer.writeAligned(tablet);
      }
    }
    return null;
  }

  /** Decodes pages into column blocks, as IoTDB's scans do; the row interfaces are slower. */
  private static Void read(File file, long expected) throws Exception {
    long points = 0;
    try (var reader = new TsFileSequenceReader(file.getPath())) {
      for (IDeviceID device : reader.getAllDevices()) {
        for (var group : reader.getAlignedChunkMetadata(device, true)) {
          List<Chunk> values = new ArrayList<>();
          for (var chunk : group.getValueChunkMetadataList()) values.add(reader.readMemChunk((ChunkMetadata) chunk));
          var types = values.stream().map(chunk -> chunk.getHeader().getDataType()).toList();
          Chunk time = reader.readMemChunk((ChunkMetadata) group.getTimeChunkMetadata());
          for (var page : new AlignedChunkReader(time, values).loadPageReaderList()) {
            page.initTsBlockBuilder(types);
            TsBlock block = page.getAllSatisfiedData();
            points += (long) block.getPositionCount() * block.getValueColumnCount();
          }
        }
      }
    }
    if (points != expected) throw new AssertionError("Read " + points + " of " + expected + " points");
    return null;
  }
}
