import java.util.List;
import org.apache.iotdb.session.subscription.consumer.SubscriptionPullConsumer;
import org.apache.iotdb.session.subscription.payload.SubscriptionMessage;
import org.apache.iotdb.session.subscription.payload.SubscriptionSessionDataSet;
import org.apache.tsfile.write.record.Tablet;

/** Consumes an IoTDB topic, and prints the points of each poll. Arguments: port, topic. */
public class Consumer {
  private static final long POLL_WAIT_MS = 1000;

  public static void main(String[] args) {
    SubscriptionPullConsumer consumer =
        new SubscriptionPullConsumer.Builder()
            .host("127.0.0.1")
            .port(Integer.parseInt(args[0]))
            .consumerId("bench")
            .consumerGroupId(args[1])
            .autoCommit(false)
            .buildPullConsumer();
    consumer.open();
    consumer.subscribe(args[1]);
    System.out.println("subscribed 0");
    while (true) {
      List<SubscriptionMessage> messages = consumer.poll(POLL_WAIT_MS);
      long points = 0;
      for (SubscriptionMessage message : messages) {
        for (SubscriptionSessionDataSet data : message.getSessionDataSetsHandler()) {
          Tablet tablet = data.getTablet();
          points += (long) tablet.getRowSize() * tablet.getSchemas().size();
        }
      }
      System.out.println("received " + points);
      if (!messages.isEmpty()) consumer.commitSync(messages);
      System.out.println("committed " + points);
    }
  }
}
