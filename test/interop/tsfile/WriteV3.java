import org.apache.tsfile.read.common.Path;
import org.apache.tsfile.write.TsFileWriter;
import org.apache.tsfile.write.record.Tablet;

/** Writes format version 3 with the 1.x library. */
class WriteV3 extends Plan {
  public static void main(String[] args) throws Exception {
    new WriteV3().run();
  }

  @Override
  void register(TsFileWriter writer, Batch batch) throws Exception {
    Path device = new Path(batch.target());
    if (batch.kind().equals("aligned")) writer.registerAlignedTimeseries(device, batch.columns());
    else writer.registerTimeseries(device, batch.columns());
  }

  @Override
  void write(TsFileWriter writer, Batch batch) throws Exception {
    Tablet tablet = batch.fill(new Tablet(batch.target(), batch.columns(), batch.rows().size()));
    tablet.rowSize = batch.rows().size();
    if (batch.kind().equals("aligned")) writer.writeAligned(tablet);
    else writer.write(tablet);
  }

  @Override
  void flush(TsFileWriter writer) throws Exception {
    writer.flushAllChunkGroups();
  }
}
